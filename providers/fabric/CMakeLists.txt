# Only libfabric's headers are needed here: the plug-in loads the library when an adapter opens.
find_path(FABRIC_INCLUDE_DIR rdma/fabric.h)
if(NOT FABRIC_INCLUDE_DIR)
  message(STATUS "dapple-net is left out: libfabric's headers were not found")
  return()
endif()

add_library(dapple-net MODULE descriptors.cpp device.cpp engine.cpp interface.cpp keys.cpp library.cpp link.cpp
  listener.cpp memory.cpp outbox.cpp probe.cpp receives.cpp requester.cpp responder.cpp session.cpp wire.cpp)
dapple_private_library(dapple-net)
target_include_directories(dapple-net SYSTEM PRIVATE ${FABRIC_INCLUDE_DIR})
target_link_libraries(dapple-net PRIVATE dapple ${CMAKE_DL_LIBS})
