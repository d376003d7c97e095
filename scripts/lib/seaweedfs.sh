# shellcheck shell=bash disable=SC2154  # scripts/setup sets $cache.
# The S3 server that backups are tested against. Debian has no package of it.

setup_seaweedfs() {
    have weed || install_from_conda_forge "$cache/seaweedfs" seaweedfs ||
        say "backups to S3 will not be tested: install micromamba, or put SeaweedFS on the PATH"
}
