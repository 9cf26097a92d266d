# shellcheck shell=bash
# The measurements of scripts/bench. A probe runs once and prints one figure, or fails.
# KIND is latency (median, one way, in microseconds), rate (millions of messages a second) or
# bandwidth (GB/s). Both processes are pinned, to $client_cpu and $server_cpu.
: "${root:?}" "${bin:?}" "${client_cpu:?}" "${server_cpu:?}"
declare -A prefix version_of
probe_timeout=60
adapter=dapple-shm

# throughput KIND SIZE: turns messages a second, on standard input, into that kind of figure.
throughput() {
  awk -v kind="$1" -v size="$2" '{ print kind == "rate" ? $1 / 1e6 : $1 * size / 1e9 }'
}

# column NAME: that field of the last line of CSV.
column() {
  awk -F, -v name="$1" '
    { for (i = 1; i <= NF; i++) if ($i == name) place = i; value = place ? $place : "" }
    END { if (value + 0 > 0) print value; else exit 1 }'
}

# dapple KIND|mean-latency SIZE COUNT [DATPERF-OPTION...]
dapple() {
  local kind=$1 size=$2 count=$3
  local run=(timeout "$probe_timeout" "$bin/datperf" --csv -P "$adapter" -c "$client_cpu,$server_cpu" -o send
    -s "$size" -n "$count" "${@:4}")
  case $kind in
    latency) "${run[@]}" -m latency | column median_us ;;
    mean-latency) "${run[@]}" -m latency | column mean_us ;;
    *) "${run[@]}" -m bandwidth | column messages_per_second | throughput "$kind" "$size" ;;
  esac
}

staged() { DAPPLE_SHM_COPY=staged "$@"; }
net() { DAPPLE_NETDEV=lo adapter=dapple-net "$@"; }
# joint PEERS PROBE...: on the adapter "dapple", with that many of the connections, or all, out of shared memory's reach.
joint() {
  DAPPLE_NETDEV=lo DAPPLE_REMOTE=net DAPPLE_TEST_PEERS=$1 LD_PRELOAD=$bin/bench-unreachable.so adapter=dapple "${@:2}"
}
# fabric PROVIDER PROBE...
fabric() { DAPPLE_NETDEV=lo FI_PROVIDER=$1 adapter=dapple-fabric "${@:2}"; }
one_core() { server_cpu=$client_cpu "$@"; }

# port_is_used PORT [STATE]
port_is_used() { grep -q "$(printf '^ *[0-9]*: [0-9A-F]*:%04X [0-9A-F:]* %s' "$1" "${2:-}")" /proc/net/tcp; }

free_port() {
  local port
  while port=$((20000 + RANDOM % 10000)) && port_is_used "$port"; do :; done
  echo "$port"
}

# client_and_server PORT SERVER-WORD... -- CLIENT-WORD...: prints the client's output.
client_and_server() {
  local port=$1 server=() pid status=0 listening=0A
  while shift && [[ $1 != -- ]]; do server+=("$1"); done
  shift
  timeout "$probe_timeout" taskset -c "$server_cpu" "${server[@]}" >/dev/null &
  pid=$!
  until port_is_used "$port" "$listening"; do
    kill -0 "$pid" 2>/dev/null || return 1
    sleep 0.005
  done
  timeout "$probe_timeout" taskset -c "$client_cpu" "$@" || { status=1 && kill "$pid" 2>/dev/null; }
  wait "$pid" && return "$status"
}

# ucx KIND SIZE COUNT TRANSPORTS TEST [UCX_PERFTEST-OPTION...]
ucx() {
  local kind=$1 size=$2 count=$3 port output
  port=$(free_port)
  local -x UCX_TLS=$4 UCX_NET_DEVICES=lo UCX_WARN_UNUSED_ENV_VARS=n
  output=$(client_and_server "$port" ucx_perftest -p "$port" -c "$server_cpu" -- \
    ucx_perftest 127.0.0.1 -p "$port" -c "$client_cpu" -f -v -s "$size" -n "$count" -w $((count / 10 + 1)) \
    -t "${@:5}") || return
  if [[ $kind == latency ]]; then
    grep , <<<"$output" | column 50.0_percentile_lat
  else
    grep , <<<"$output" | column overall_mr | throughput "$kind" "$size"
  fi
}

with_second_ucx() { PATH=${prefix[second_ucx]}/bin:$PATH LD_LIBRARY_PATH=${prefix[second_ucx]}/lib "$@"; }
ucx_version() { ucx_info -v 2>/dev/null | grep -Eo '[0-9]+\.[0-9]+\.[0-9]+' | sed -n 1p || true; }

# UCX 1.22 takes 0.4 s to start unless it hooks mmap through relocations. With that setting 1.13 hangs.
second_ucx() {
  [[ ${version_of[second_ucx]} != 1.22.* ]] || local -x UCX_MEM_MMAP_HOOK_MODE=reloc
  with_second_ucx ucx "$@"
}

# libfabric PROVIDER KIND SIZE COUNT: fi_pingpong on reliable datagrams. Its latency is a mean, and its
# bandwidth has one message under way at a time.
libfabric() {
  local port run=(fi_pingpong -p "$1" -e rdm -S "$3" -I "$4")
  port=$(free_port)
  [[ $1 == shm ]] || run+=(-d lo)
  client_and_server "$port" "${run[@]}" -B "$port" -- "${run[@]}" -P "$port" 127.0.0.1 |
    awk -v kind="$2" -v size="$3" 'END { print kind == "latency" ? $(NF - 1) : size / $(NF - 1) / 1e3 }'
}

# far_link LOSS-PERCENT SERVER-COMMAND CLIENT-COMMAND: between two namespaces, 1 ms apart each way.
# At a higher rate, two cores cannot carry both the link and its ends, and the figure is the scheduler's.
far_link() {
  local as_root=()
  ((EUID == 0)) || as_root=(unshare -r)
  timeout "$probe_timeout" "${as_root[@]}" "$bin/bench-far-link" --rate 2000 --delay 1000 --loss "$1" \
    "exec $2" "exec $3"
}

# far_dapple LOSS-PERCENT COUNT, far_socket LOSS-PERCENT COUNT: the bandwidth of 1 MiB writes on that link.
far_dapple() {
  local -x DAPPLE_NETDEV=far0
  local program="${bin@Q}/datperf -P dapple-net -c $client_cpu,$server_cpu"
  far_link "$1" "$program --server >/dev/null" "$program --csv -o write -m bandwidth -s 1M -n $2 192.0.2.1" |
    column messages_per_second | throughput bandwidth 1048576
}
far_socket() {
  local program=${bin@Q}/bench-baseline
  far_link "$1" "$program sink $2 $server_cpu 192.0.2.1" "$program source $2 $client_cpu 192.0.2.1"
}

# baseline MEDIUM COUNT: see bench-baseline --help.
baseline() { timeout "$probe_timeout" "$bin/bench-baseline" "$1" "$2" "$client_cpu" "$server_cpu"; }

# pingpong dat2|dat median|mean COUNT
pingpong() {
  timeout "$probe_timeout" "$bin/bench-pingpong-$1" "$3" "$client_cpu" "$server_cpu" |
    awk -v statistic="$2" '{ print statistic == "median" ? $1 : $2 }'
}

# scale ARGUMENT...: a line of figures; see bench-scale --help.
# With $hosts, among that many network namespaces.
scale() {
  timeout "$probe_timeout" ${hosts:+"$root/bench/hosts" "$hosts"} taskset -c "$client_cpu,$server_cpu" "$bin/bench-scale" "$@"
}

# system_calls ARGUMENT...: how many a whole run of bench-scale makes.
system_calls() {
  timeout "$probe_timeout" strace -f -c -U calls "$bin/bench-scale" "$@" 2>&1 >/dev/null |
    awk '$2 == "total" { print $1 }'
}
