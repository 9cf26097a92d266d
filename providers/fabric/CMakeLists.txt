# Only libfabric's headers are needed here: the library is loaded when an adapter opens.
find_path(FABRIC_INCLUDE_DIR rdma/fabric.h)
if(NOT FABRIC_INCLUDE_DIR)
  message(STATUS "dapple-fabric is left out: libfabric's headers were not found")
  return()
endif()

dapple_add_part(dapple-fabric WHOLE_PROGRAM
  channel.cpp channels.cpp library.cpp module.cpp port.cpp process_state.cpp provider.cpp)
target_include_directories(dapple-fabric SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
target_link_libraries(dapple-fabric PRIVATE dapple-net)
