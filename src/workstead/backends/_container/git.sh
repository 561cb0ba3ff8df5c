#!/bin/sh
# Runs the system's git. The index holds each file's inode number and ctime, which are missing after git ran in the
# isolate, and wrong once the directory has been written anew. Most commands put that right themselves. The ones below
# would take every such file for a changed one, so the index is refreshed for them first.
refresh() {
    workstead_state=options
    for workstead_word; do
        shift
        case $workstead_state:$workstead_word in
            done:*) continue ;;
            value:*) workstead_state=options ;;
            *:-C | *:-c | *:--git-dir | *:--work-tree | *:--namespace) workstead_state=value ;;
            *:-*) ;;
            *:apply | *:checkout-index | *:diff-files | *:diff-index | *:read-tree | *:reset)
                workstead_state=done
                continue
                ;;
            *) return ;;
        esac
        set -- "$@" "$workstead_word"
    done
    [ $workstead_state = done ] && @GIT@ "$@" update-index -q --refresh </dev/null >/dev/null 2>&1
}
refresh "$@"
exec @GIT@ "$@"
