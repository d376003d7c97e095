# shellcheck shell=bash disable=SC2154  # scripts/setup sets $cache.
# The programs that `terse-bench compare` runs beside Terse.

setup_baselines() {
    local missing=()
    have nginx || missing+=(nginx)
    exists '/usr/lib*/nginx/modules/ngx_http_lua_module.so' || missing+=(libnginx-mod-http-lua)
    exists '/usr/share/lua/5.1/nginx/redis.lua' || missing+=(lua-nginx-redis)
    have redis-server || missing+=(redis-server)
    have etcd || install_from_conda_forge "$cache/etcd" etcd || missing+=(etcd-server)

    if [ ${#missing[@]} -gt 0 ]; then
        install_packages "${missing[@]}"
        say "these packages may have started system services, which terse-bench does not use"
    fi
}
