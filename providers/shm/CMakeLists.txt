target_sources(dapple PRIVATE
  adapter.cpp bell.cpp half.cpp handshake.cpp inbound.cpp inbound_rdma.cpp key_table.cpp link.cpp listener.cpp
  mappable.cpp mapping.cpp outbound.cpp outbound_help.cpp outbound_routes.cpp outbound_short_cuts.cpp peer.cpp
  peer_blocks.cpp remote_memory.cpp revocation.cpp source.cpp turns.cpp)
