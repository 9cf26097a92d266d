# Only the headers are needed here: rdma_core.cpp loads the libraries when an adapter opens.
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  # rdma-core 32 brought ibv_query_gid_table.
  pkg_check_modules(VERBS QUIET IMPORTED_TARGET libibverbs>=1.11 librdmacm>=1.3)
endif()
if(NOT VERBS_FOUND)
  message(STATUS "dapple-verbs is left out: it needs libibverbs and librdmacm from rdma-core 32 or later")
  return()
endif()

dapple_add_part(dapple-verbs WHOLE_PROGRAM
  cma.cpp cma_anchor.cpp cma_wire.cpp completion_source.cpp data_path.cpp device.cpp hca.cpp module.cpp port.cpp
  loopback.cpp offsets.cpp sizing.cpp
  ucm_conversation.cpp ucm_device.cpp ucm_mailbox.cpp ucm_switchboard.cpp ucm_tuning.cpp ucm_wire.cpp
  queue_pair.cpp queue_pair_work.cpp scm_datagram.cpp scm_device.cpp scm_link.cpp scm_listener.cpp scm_path.cpp
  scm_session.cpp scm_wire.cpp shared_queue.cpp tuning.cpp window.cpp zone.cpp)
target_sources(dapple-verbs PRIVATE old_rdma_core.cpp rdma_core.cpp)
# The data path inlines the core's completions. The rest would only make linking slower.
get_target_property(rest dapple-verbs SOURCES)
list(REMOVE_ITEM rest data_path.cpp)
if(DAPPLE_WHOLE_PROGRAM)
  set_source_files_properties(${rest} PROPERTIES COMPILE_OPTIONS -fno-lto)
endif()
# It undefines macros that the other files use.
set_source_files_properties(rdma_core.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(dapple-verbs SYSTEM PRIVATE ${VERBS_INCLUDE_DIRS})
target_link_libraries(dapple-verbs PRIVATE dapple-base)
