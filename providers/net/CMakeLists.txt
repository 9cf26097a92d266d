# dapple-fabric shares all but module.cpp and stream.cpp.
dapple_add_part(dapple-net WHOLE_PROGRAM alarm.cpp device.cpp engine.cpp greeting.cpp handshake.cpp interface.cpp
  key_file.cpp link.cpp listener.cpp memory.cpp outbox.cpp pieces.cpp probe.cpp receives.cpp requester.cpp
  responder.cpp session.cpp socket_set.cpp source.cpp tcp.cpp module.cpp stream.cpp)
target_compile_options(dapple-net PRIVATE -fno-tree-slp-vectorize)
target_link_libraries(dapple-net PUBLIC dapple-base)

# The archive, so that the libraries need no other file.
find_library(SODIUM_LIBRARY libsodium.a)
find_path(SODIUM_INCLUDE_DIR sodium.h)
if(SODIUM_LIBRARY AND SODIUM_INCLUDE_DIR)
  target_sources(dapple-net PRIVATE key_proofs.cpp)
  target_include_directories(dapple-net SYSTEM PRIVATE ${SODIUM_INCLUDE_DIR})
  target_link_libraries(dapple-net PRIVATE ${SODIUM_LIBRARY})
else()
  message(WARNING "libsodium.a is missing: without keys, the adapter dapple reaches other hosts only over verbs")
  target_sources(dapple-net PRIVATE key_left_out.cpp)
endif()
