# What the set-up scripts share. They run from the repository's root.

say() { printf '==> %s\n' "$*" >&2; }
fail() { printf 'error: %s\n' "$*" >&2; exit 1; }
have() { command -v "$1" >/dev/null 2>&1; }

is_supported_python() { "$1" -c 'import sys; sys.exit(sys.version_info < (3, 11))' >/dev/null 2>&1; }
python_version() { "$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])'; }

find_python() {
    if [ -n "${PYTHON:-}" ]; then
        is_supported_python "$PYTHON" || fail "PYTHON=$PYTHON is not Python 3.11 or newer."
        echo "$PYTHON"
        return
    fi
    for candidate in python3 python python3.15 python3.14 python3.13 python3.12 python3.11; do
        if is_supported_python "$candidate"; then
            echo "$candidate"
            return
        fi
    done
    fail "Found no Python 3.11 or newer. Install one, or name it: make PYTHON=/path/to/python3.11 ..."
}

# Debian and Ubuntu ship Python without the part that puts pip into a virtual environment.
create_venv() {
    "$1" -c 'import ensurepip' 2>/dev/null || install_packages "python$(python_version "$1")-venv"
    "$1" -m venv "$2"
}

# Takes Debian's names for the packages.
install_packages() {
    manager=
    for candidate in apt-get dnf pacman apk zypper; do
        if have "$candidate"; then
            manager=$candidate
            break
        fi
    done
    [ -n "$manager" ] || fail "Found none of apt, dnf, pacman, apk and zypper. Install these, then try again: $*"

    packages=
    for package in "$@"; do
        case $manager:$package in
            pacman:python3) package=python ;;
            pacman:python3-pip) package=python-pip ;;
            pacman:libc6-dev) package=glibc ;;
            apk:python3-pip) package=py3-pip ;;
            apk:libc6-dev) package=musl-dev ;;
            dnf:iproute2) package=iproute ;;
            dnf:libc6-dev | zypper:libc6-dev) package=glibc-devel ;;
        esac
        packages="$packages $package"
    done
    case $manager in
        apt-get) install="apt-get update -q; DEBIAN_FRONTEND=noninteractive apt-get install -qy --no-install-recommends" ;;
        dnf) install="dnf install -y" ;;
        pacman) install="pacman -S --needed --noconfirm" ;;
        apk) install="apk add" ;;
        zypper) install="zypper --non-interactive install" ;;
    esac

    by_hand="Run this as root, then try again: $install$packages"
    as_root=
    if [ "$(id -u)" != 0 ]; then
        have sudo || fail "System packages are missing, and there is no sudo to install them. $by_hand"
        as_root=sudo
    fi
    say "Installing system packages with ${as_root:+sudo }$manager:$packages"
    $as_root sh -c "$install$packages" >&2 || fail "The system packages could not be installed. $by_hand"
}
