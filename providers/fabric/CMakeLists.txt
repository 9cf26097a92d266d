# Only libfabric's headers are needed here: the plug-in loads the library when an adapter opens.
find_path(FABRIC_INCLUDE_DIR rdma/fabric.h)
if(NOT FABRIC_INCLUDE_DIR)
  message(STATUS "dapple-fabric is left out: libfabric's headers were not found")
  return()
endif()

add_library(dapple-fabric MODULE channel.cpp channels.cpp library.cpp module.cpp port.cpp process_state.cpp provider.cpp)
dapple_private_library(dapple-fabric)
target_include_directories(dapple-fabric SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
target_link_libraries(dapple-fabric PRIVATE dapple-net-protocol ${CMAKE_DL_LIBS})
get_target_property(whole_program dapple-net INTERPROCEDURAL_OPTIMIZATION)
set_target_properties(dapple-fabric PROPERTIES INTERPROCEDURAL_OPTIMIZATION ${whole_program})
