# dapple-fabric shares all but module.cpp and stream.cpp.
dapple_add_part(dapple-net WHOLE_PROGRAM alarm.cpp device.cpp engine.cpp greeting.cpp handshake.cpp interface.cpp pieces.cpp
  link.cpp listener.cpp memory.cpp outbox.cpp probe.cpp receives.cpp requester.cpp responder.cpp session.cpp
  socket_set.cpp source.cpp tcp.cpp module.cpp stream.cpp)
target_compile_options(dapple-net PRIVATE -fno-tree-slp-vectorize)
target_link_libraries(dapple-net PUBLIC dapple-base)
