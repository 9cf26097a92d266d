// A handshake message as stock's socket provider lays it out, written without the code under test.
#pragma once

#include <cstdint>
#include <string>

namespace dapple::test {

struct StockMessage {
  uint16_t version = 9;
  uint16_t operation = 1;
  uint32_t queue_number = 0xabcde;
  uint16_t lid = 0;
  std::string gid = std::string(16, '\0');
  uint8_t queue_type = 2;
  uint8_t reads_in = 4;
  uint8_t mtu = 3;
  std::string data{};
  bool long_header = false;

  [[nodiscard]] std::string bytes() const {
    std::string header(long_header ? 150 : 148, '\0');
    const auto put = [&](size_t offset, size_t size, size_t value) {
      for (; size != 0; value >>= 8) header[offset + --size] = static_cast<char>(value);
    };
    put(0, 2, version);
    put(2, 2, operation);
    put(16, 2, data.size());
    put(28, 1, reads_in);
    put(32, 1, mtu);
    put(36 + 2, 2, lid);
    put(36 + 4, 4, queue_number);
    header.replace(36 + 8, 16, gid);
    put(36 + 27, 1, queue_type);
    return header + data;
  }
};

}  // namespace dapple::test
