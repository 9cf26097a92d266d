// Two connected endpoints, made through the DAT 1.2 headers and library alone.
#pragma once

#include <dat/udat.h>
#include <gtest/gtest.h>
#include <netinet/in.h>

#include <array>
#include <cstring>
#include <stdexcept>
#include <string>
#include <vector>

namespace dapple::test12 {

inline constexpr DAT_TIMEOUT patience = 30'000'000;
inline constexpr DAT_COMPLETION_FLAGS plain = DAT_COMPLETION_DEFAULT_FLAG;

char* adapter_name();

// Ends the test if the call fails.
void ok(DAT_RETURN code, const char* file = __builtin_FILE(), int line = __builtin_LINE());

constexpr DAT_RETURN error(DAT_RETURN_TYPE type, DAT_RETURN_SUBTYPE subtype = DAT_NO_SUBTYPE) {
  return DAT_CLASS_ERROR | static_cast<DAT_RETURN>(type) | static_cast<DAT_RETURN>(subtype);
}

inline DAT_CONTEXT cookie(uint64_t value) { return {.as_64 = value}; }

// An output with a guard behind it, which shows a write of the larger 2.0 structure.
template <class Value>
class Output {
 public:
  Output() { bytes_.fill(poison); }
  ~Output() {
    EXPECT_EQ(std::string(bytes_.begin() + sizeof(Value), bytes_.end()), std::string(guard_size, poison));
  }
  Value* get() { return reinterpret_cast<Value*>(bytes_.data()); }
  Value* operator->() { return get(); }

 private:
  static constexpr char poison = 0x5A;
  static constexpr size_t guard_size = 128;
  alignas(Value) std::array<char, sizeof(Value) + guard_size> bytes_{};
};

DAT_EVENT expect_event(DAT_EVD_HANDLE evd, DAT_EVENT_NUMBER number);

// An open adapter with one of each thing that a connection needs.
struct Side {
  explicit Side(char* name = adapter_name());
  ~Side();
  Side(const Side&) = delete;
  Side& operator=(const Side&) = delete;

  [[nodiscard]] DAT_VADDR at(size_t offset) const { return reinterpret_cast<DAT_VADDR>(&memory[offset]); }
  [[nodiscard]] DAT_LMR_TRIPLET local(size_t offset, DAT_VLEN length) const {
    return {
        .lmr_context = lmr_context, .pad = 0xDEAD, .virtual_address = at(offset), .segment_length = length};
  }
  [[nodiscard]] DAT_RMR_TRIPLET remote(size_t offset, DAT_VLEN length) const {
    return {
        .rmr_context = rmr_context, .pad = 0xDEAD, .target_address = at(offset), .segment_length = length};
  }
  DAT_LMR_TRIPLET holding(size_t offset, const std::string& text) {
    memory.replace(offset, text.size(), text);
    return local(offset, text.size());
  }

  [[nodiscard]] DAT_EVD_HANDLE evd(unsigned streams) const;
  void listen();
  void connect(const sockaddr_in& host, DAT_CONN_QUAL to, std::string private_data = {}) const;
  [[nodiscard]] DAT_CR_HANDLE next_request() const;
  void receive(DAT_LMR_TRIPLET segment, uint64_t id) const;
  void send(DAT_LMR_TRIPLET segment, uint64_t id) const;
  void expect_completion(DAT_EVD_HANDLE from, uint64_t id, DAT_VLEN length) const;

  std::string memory = std::string(4096, '.');
  DAT_IA_HANDLE ia = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE async = DAT_HANDLE_NULL;
  sockaddr_in address{};
  DAT_PZ_HANDLE pz = DAT_HANDLE_NULL;
  DAT_LMR_HANDLE lmr = DAT_HANDLE_NULL;
  DAT_LMR_CONTEXT lmr_context = 0;
  DAT_RMR_CONTEXT rmr_context = 0;
  DAT_EVD_HANDLE receives = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE requests = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE connection = DAT_HANDLE_NULL;
  DAT_EVD_HANDLE arrivals = DAT_HANDLE_NULL;
  DAT_EP_HANDLE ep = DAT_HANDLE_NULL;
  DAT_PSP_HANDLE psp = DAT_HANDLE_NULL;
  DAT_CONN_QUAL qualifier = 0;
};

void connect(const Side& client, Side& server);

struct Connected : testing::Test {
  Connected() { connect(client, server); }

  Side client;
  Side server;
};

}  // namespace dapple::test12
