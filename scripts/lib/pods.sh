# shellcheck shell=bash disable=SC2154  # scripts/deploy-check sets $work and $project.
# Runs the containers of deploy/kubernetes under plain Docker, with the arguments, variables, user,
# memory limit and host names that the manifests give them. Kubernetes itself takes no part.

# Prints the arguments of `docker run` for pod $2 of workload $1, one on each line.
pod_arguments() {
    jq -er --arg workload "$1" --arg pod "$2" --arg image "$TERSE_IMAGE" '
        # The Secrets that the manual has the operator create.
        ({
            "terse": {"secret": env.TERSE_SECRET, "admin-key": env.TERSE_ADMIN_KEY},
            "terse-backups": {LOCATION: "/backups/cluster-1"}
        } + (map(select(.kind == "ConfigMap") | {(.metadata.name): .data}) | add)) as $maps
        | {
            "metadata.name": $pod,
            "metadata.labels[\u0027topology.kubernetes.io/zone\u0027]": ""
        } as $fields
        | def resolve: .value
            // (.valueFrom[] | if .fieldPath then $fields[.fieldPath] else $maps[.name][.key] end)
            // error("nothing sets \(.name)");
        .[] | select(.metadata.name == $workload) | .. | select(.containers?)
        | .securityContext as $user | .containers[0]
        | ([$maps[.envFrom[]?[].name], (.env[] | {(.name): resolve})] | add) as $variables
        | "--user=\($user.runAsUser):\($user.runAsGroup)", "--memory=\(.resources.limits.memory)B",
            ($variables | to_entries[] | "--env=\(.key)=\(.value)"),
            $image,
            (.args[] | gsub("\\$\\((?<name>\\w+)\\)"; $variables[.name] // error("nothing sets \(.name)")))
    ' "$work/manifests.json"
}

# Takes a workload, the name of its pod, and flags for `docker run`.
run_pod() {
    local arguments
    pod_arguments "$1" "$2" >"$work/arguments"
    mapfile -t arguments <"$work/arguments"
    quietly docker run --name "$project-$2" --label "terse-pods=$project" --network "$project-pods" \
        --network-alias "$2.$1" --dns 127.0.0.1 --read-only --cap-drop ALL "${@:3}" "${arguments[@]}"
}

# Takes a CronJob and the name of a Job. A volume stands in for the S3 bucket.
run_job() {
    run_pod "$1" "$2" --rm --volume "$project-backups:/backups"
}

# Starts the nodes on empty volumes.
start_node_pods() {
    local pod
    for pod in terse-node-{0,1,2}; do run_pod terse-node "$pod" --detach --volume /var/lib/terse; done
}

start_router_pod() {
    run_pod terse-router router --detach --publish 127.0.0.1::8080
    public=http://$(docker port "$project-router" 8080)
    await "the router" http --fail "$public/-/ready"
}

remove_pods() {
    docker ps --all --quiet --filter "label=terse-pods=$project" |
        xargs --no-run-if-empty docker rm --force --volumes >/dev/null
}

remove_pods_and_network() {
    [ -e "$work/manifests.json" ] || return 0
    remove_pods
    docker volume rm "$project-backups"
    docker network rm "$project-pods"
}

check_kubernetes_jobs() {
    render_manifests "$work/context/deploy/kubernetes" | yaml_to_json >"$work/manifests.json"
    docker network create "$project-pods" >/dev/null
    # A new volume takes its owner from the folder that it is first mounted on.
    quietly docker run --rm --network none --volume "$project-backups:/var/lib/terse" "$TERSE_IMAGE" --version

    start_node_pods
    run_job terse-init init
    start_router_pod
    await "a first link" can_write
    run_job terse-backup full
    # Only the increment holds this link.
    api POST links '{"url": "https://example.com/kept"}' | jq -er '"\(.short_url) \(.url)"' >"$work/links"
    run_job terse-backup increment

    remove_pods
    start_node_pods
    run_job terse-restore restore
    start_router_pod
    await "a write to the restored cluster" can_write
    check_first_link "the Job terse-restore did not restore a link"
    say "the Kubernetes Jobs create a cluster, back it up and restore it"
}
