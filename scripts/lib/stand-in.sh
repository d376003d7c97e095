# shellcheck shell=bash
# One image that stands in for Debian's, HAProxy's and Prometheus's, so that no registry is needed.

# Kept between runs. Remove it with `docker rmi` to have it made again.
stand_in=terse-stand-in

make_stand_in() {
    if docker image inspect $stand_in >/dev/null 2>&1; then return; fi
    local root suite as_root=()
    [ "$(id -u)" = 0 ] || as_root=(sudo)
    # The machine's own release of Debian has the glibc that the binary was linked against.
    suite=${TERSE_SUITE:-$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)}
    root=$(mktemp -d)
    say "making the image $stand_in from $suite with debootstrap, once"
    PATH=$PATH:/usr/sbin "${as_root[@]}" debootstrap --variant=minbase --include=haproxy,prometheus \
        "$suite" "$root" >/dev/null || fail "debootstrap; see $root/debootstrap, or set TERSE_SUITE"
    "${as_root[@]}" chmod 755 "$root"
    "${as_root[@]}" install -d -o 65534 -g 65534 "$root/prometheus"
    "${as_root[@]}" tar -C "$root" --exclude='*.deb' -c . | docker import - $stand_in >/dev/null
    "${as_root[@]}" rm -rf --one-file-system "$root"
}

# Makes image $1: the stand-in, and the libraries that binary $2 takes from outside the system's
# folders, as a development build does RocksDB. $3 is a new folder to work in.
make_base_for() {
    local image=$1 binary=$2 context=$3 library
    mkdir -p "$context/root"
    ldd "$binary" | awk '$3 ~ /^\// && $3 !~ /^(\/usr)?\/lib/ { print $3 }' | while read -r library; do
        install -D "$library" "$context/root/opt/lib/${library##*/}"
    done
    printf 'FROM %s\nCOPY root /\nENV LD_LIBRARY_PATH=/opt/lib\n' $stand_in >"$context/Dockerfile"
    quietly docker build --tag "$image" "$context"
}
