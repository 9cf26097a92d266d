// Records that are not what datstat expects.
#include <gtest/gtest.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstring>
#include <fstream>

#include "dapl/objects/record_layout.h"
#include "test/datstat/datstat.h"
#include "test/shm/process.h"
#include "test/support/side.h"

namespace dapple::test {
namespace {

// A copy of a real record with every kind of entry, which this process passes off as its own.
class Forgery : public testing::Test {
 protected:
  Forgery() {
    Side side;
    const Listener listener = side.listen();
    connect(side.endpoint(), listener, side.endpoint({.srq = side.srq(4)}));
    ok(side.endpoint().connect(listener.address));
    (void)listener.next_request();
    side.buffer(64);
    side.cno();
    for (const auto& [number, target] : descriptor_targets()) {
      if (target.find(record::file_name) == std::string::npos) continue;
      const std::string path = "/proc/self/fd/" + std::to_string(number);
      std::ifstream stream{path};
      genuine.assign(std::istreambuf_iterator<char>{stream}, {});
    }
    require(genuine.size() > sizeof header, "there is a record");
    std::memcpy(&header, genuine.data(), sizeof header);
    genuine.resize(header.size);
  }
  ~Forgery() override { close(file_); }

  Output show(const std::string& bytes, const std::string& options = {}) const {
    require(ftruncate(file_, 0) == 0 && pwrite(file_, bytes.data(), bytes.size(), 0) == ssize(bytes),
            "the forgery is written");
    return datstat(options, {getpid()});
  }

  template <class T>
  [[nodiscard]] std::string with(size_t offset, T value) const {
    std::string bytes = genuine;
    std::memcpy(&bytes[offset], &value, sizeof value);
    return bytes;
  }

  std::string genuine;
  record::Header header{};

 private:
  int file_ = memfd_create(record::file_name, MFD_CLOEXEC);
};

TEST_F(Forgery, EachFaultHasItsLine) {
  constexpr size_t first_entry = sizeof(record::Header);
  expect_match(show(genuine), 0, "listening on qualifier [0-9]+, with 1 connection request unanswered");
  expect_match(show(with(offsetof(record::Header, version), record::version + 1)), 3,
               "uses Dapple [0-9.]+, whose record has version 2 and not 1");
  expect_match(show(with(0, 'x')), 3, "has a corrupt record: it does not begin");
  expect_match(show(with(offsetof(record::Header, size), UINT32_MAX)), 3, "corrupt record: its size");
  expect_match(show(genuine.substr(0, 100)), 3, "corrupt record: its size");
  expect_match(show(genuine.substr(0, genuine.size() - 1)), 3, "corrupt record: an entry is cut short");
  expect_match(show(with(first_entry, uint32_t{99})), 3, "corrupt record: an entry is of no known kind");
  expect_match(show(with(first_entry + 4, uint32_t{0})), 3, "corrupt record: an entry's size");
  expect_match(show(with(first_entry + 4, uint32_t{24})), 3, "corrupt record: an entry has the wrong size");
  expect_match(show(with(0, 'x'), "--stuck --json"), 3, R"("problems":\[\{"pid":[0-9]+,"text":".*corrupt)");
  expect_match(show(""), 3, "has no adapter open");
}

TEST_F(Forgery, GarbageNeverCrashesOrReachesTheTerminal) {
  Random random{seed()};
  for (int round = 0; round < rounds(40, 4000); ++round) {
    std::string bytes = genuine;
    const auto spoil = [&](size_t first, size_t end, size_t count) {
      for (; count != 0; --count)
        bytes[first + random.below(static_cast<uint32_t>(end - first))] = static_cast<char>(random.next());
    };
    // Most rounds leave the framing, so that the garbage gets as far as the reports.
    spoil(offsetof(record::Header, incomplete), sizeof header, 40);
    record::Entry entry{};
    for (size_t offset = sizeof header; offset < bytes.size(); offset += entry.size) {
      std::memcpy(&entry, &genuine[offset], sizeof entry);
      spoil(offset + (round % 5 == 0 ? 0 : sizeof entry), offset + entry.size, random.below(entry.size / 4));
    }
    static constexpr std::array views{"", "--json", "--stuck --after 0", "--stuck --after 0 --json"};
    const Output output = show(bytes, views.at(static_cast<size_t>(round) % views.size()));
    ASSERT_TRUE(output.status == 0 || output.status == 1 || output.status == 3) << output.text;
    ASSERT_FALSE(output.matches("^datstat:|Sanitizer|runtime error")) << output.text;
    ASSERT_TRUE(std::ranges::all_of(output.text,
                                    [](char each) { return each == '\n' || (each >= ' ' && each <= '~'); }));
  }
}

}  // namespace
}  // namespace dapple::test
