dapple_tool(dapltest client.cpp command_line.cpp debug.cpp features.cpp limits.cpp link.cpp main.cpp
                     performance.cpp performance_report.cpp protocol.cpp server.cpp transaction.cpp)
