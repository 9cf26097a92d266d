target_sources(dapple PRIVATE
  agent_thread.cpp async_events.cpp cno.cpp counters.cpp cr.cpp datagram.cpp ep.cpp ep_attributes.cpp ep_connection.cpp
  ep_post.cpp evd.cpp evd_waiter.cpp extension.cpp handle.cpp ia.cpp ia_attributes.cpp lmr.cpp object.cpp
  provider.cpp pz.cpp queue.cpp rmr.cpp service_point.cpp sleep.cpp spinning.cpp srq.cpp)
