# shellcheck shell=bash
# The probes of scripts/bench that run mpi_speed.c. Each is named after its library, and takes
# TRANSPORT KIND SIZE COUNT. The transport "dapple" is the adapter alone, with the library's own off.
# Latency is a mean.
: "${root:?}" "${tree:?}" "${scratch:?}" "${adapter:?}" "${client_cpu:?}" "${server_cpu:?}" "${probe_timeout:?}"
declare -A prefix

# in_library NAME COMMAND...: runs it where that library and the measured Dapple are found first.
in_library() { LD_LIBRARY_PATH=$tree/lib:${prefix[$1]}/lib LIBRARY_PATH=$tree/lib "${@:2}"; }

# A relocated Open MPI may name a compiler that this host lacks.
build_mpi_speed() {
  OMPI_CC=${OMPI_CC:-cc} in_library "$1" "${prefix[$1]}/bin/mpicc" -std=c99 -O2 -o "$scratch/$1" \
    "$root/bench/mpi_speed.c" || die "${prefix[$1]}/bin/mpicc cannot build bench/mpi_speed.c"
}

# two_ranks NAME KIND SIZE COUNT LAUNCHER-OPTION...
two_ranks() {
  local program=("$scratch/$1" "${@:2:3}")
  in_library "$1" timeout -k 5 "$probe_timeout" "${prefix[$1]}/bin/mpiexec" "${@:5}" \
    -np 1 taskset -c "$client_cpu" "${program[@]}" : -np 1 taskset -c "$server_cpu" "${program[@]}" </dev/null |
    awk -v kind="$2" '$1 == kind { print $2; next } { print >"/dev/stderr" }'
}

# TRANSPORT is dapple or shm. It opens the adapter in either case.
mvapich2() {
  local -x MV2_DAPL_PROVIDER=$adapter MV2_ENABLE_AFFINITY=0 MV2_USE_SHARED_MEM=1
  [[ $1 != dapple ]] || MV2_USE_SHARED_MEM=0
  two_ranks mvapich2 "${@:2}" -launcher fork -hosts 127.0.0.1
}

# Once MVAPICH2 has run out of its 64 send requests, it sends every message by rendezvous.
more_requests() { MV2_DEFAULT_MAX_SEND_WQE=256 "$@"; }

# TRANSPORT is dapple, sm or tcp. It opens every adapter that the registry lists.
openmpi1() {
  local -x DAT_OVERRIDE=$scratch/dat.conf
  echo "$adapter u1.2 threadsafe default lib$adapter.so dapple.1.0 \"\" \"\"" >"$DAT_OVERRIDE"
  two_ranks openmpi1 "${@:2}" --mca btl "${1/dapple/udapl},self" --mca btl_tcp_if_include lo \
    --mca oob_tcp_if_include lo --mca mpi_yield_when_idle 0
}

# Has Open MPI 1.6 write a long message whole, as docs/clients.md advises for dapple-net.
whole_writes() {
  OMPI_MCA_btl_udapl_rdma_pipeline_send_length=0 OMPI_MCA_btl_udapl_rdma_pipeline_frag_size=1048576 "$@"
}

# TRANSPORT is one of UCX's. Left to itself, Open MPI takes UCX only where there is an RDMA device.
openmpi5() {
  local -x UCX_TLS=$1,self
  two_ranks openmpi5 "${@:2}" --allow-run-as-root --host localhost:2 --bind-to none \
    --mca pml ucx --mca btl self --mca pml_ucx_tls any --mca pml_ucx_devices any
}
