dapple_tool(dtest greeting.cpp main.cpp session.cpp settings.cpp setup_times.cpp transfers.cpp
                  write_ping_pong.cpp)
