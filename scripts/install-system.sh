#!/bin/sh
# Install whichever system packages are missing: `run` for the container, `cluster` also for a fleet's test network,
# and `test` for all that the tests use.
set -eu
. scripts/common.sh

[ "$(uname -s)" = Linux ] || fail "This needs the container, which needs Linux. Use a Linux virtual machine."

# The container sees the system's programs, not those of pyenv, conda or a virtual environment.
system_has() { (PATH=/usr/local/bin:/usr/bin:/bin && have "$1"); }

missing=
have bwrap || missing="$missing bubblewrap"
system_has bash || missing="$missing bash"
system_has python3 || missing="$missing python3"
system_has pip3 || missing="$missing python3-pip"
[ "$(id -u)" != 0 ] || system_has unshare || missing="$missing util-linux"
if [ "$1" != run ]; then
    have ip || [ -x /usr/sbin/ip ] || [ -x /sbin/ip ] || missing="$missing iproute2"
    have nsenter || missing="$missing util-linux"
    system_has curl || missing="$missing curl"
fi
if [ "$1" = test ]; then
    for program in git gcc patch strace tmux vim mawk skopeo umoci buildah runsc docker-registry pandoc weasyprint; do
        system_has $program || missing="$missing $program"
    done
    [ -x /usr/sbin/nginx ] || have nginx || missing="$missing nginx"
    have systemd-analyze || missing="$missing systemd"
    have openssl || missing="$missing openssl"
    have chromium || missing="$missing chromium"
    system_has node || missing="$missing nodejs"
    system_has npm || missing="$missing npm"
    system_has busybox && ! ldd "$(command -v busybox)" >/dev/null 2>&1 || missing="$missing busybox-static"
    system_has pdftoppm || missing="$missing poppler-utils"
    system_has top || missing="$missing procps"
    system_has fusermount3 || missing="$missing fuse3"
    (PATH=/usr/local/bin:/usr/bin:/bin && python3 -c 'import matplotlib' 2>/dev/null) || missing="$missing python3-matplotlib"
    [ -e /usr/include/stdio.h ] || missing="$missing libc6-dev"
fi
[ -z "$missing" ] || install_packages $missing
case $missing in
    *nginx*) say "The tests start an nginx of their own. If its package started one too, turn that off: sudo systemctl disable --now nginx" ;;
esac
case $missing in
    *docker-registry*) say "The tests start a registry of their own. If its package started one too, turn that off: sudo systemctl disable --now docker-registry" ;;
esac
