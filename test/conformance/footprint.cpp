#include "test/conformance/footprint.h"

#include <dirent.h>
#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <pthread.h>
#include <sys/mman.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <fstream>
#include <new>
#include <span>

#include "test/support/settings.h"
#include "test/support/thread.h"

namespace dapple::test {
namespace {

// All relaxed, so that counting orders nothing and hides no race from ThreadSanitizer.
constexpr auto relaxed = std::memory_order_relaxed;
constinit std::atomic<bool> counts_watcher{false};
constinit std::atomic<bool> counts_others{false};
constinit std::atomic<uint64_t> fallible_calls{0};
constinit std::atomic<uint64_t> malloc_calls{0};
constinit std::atomic<uint64_t> failing_call{0};
constinit std::atomic<int64_t> live_blocks{0};
constinit thread_local bool is_watcher = false;
constinit std::atomic<uint32_t> shortage_odds{0};
constinit std::atomic<uint64_t> shortage_draws{0};
constinit std::atomic<uint64_t> shortage_strikes{0};
constinit thread_local bool has_shelter = false;

bool is_counted() { return (is_watcher ? counts_watcher : counts_others).load(relaxed); }
bool must_fail() {
  return (is_counted() && fallible_calls.fetch_add(1, relaxed) + 1 == failing_call.load(relaxed)) ||
         Shortage::strikes();
}

void* allocate(size_t size, size_t alignment) noexcept {
  void* block = nullptr;
  if (must_fail() || posix_memalign(&block, std::max(alignment, alignof(std::max_align_t)), size) != 0)
    return nullptr;
  live_blocks.fetch_add(1, relaxed);
  return block;
}

void* allocate_or_throw(size_t size, size_t alignment) {
  void* block = allocate(size, alignment);
  if (block == nullptr) throw std::bad_alloc{};
  return block;
}

void release(void* block) noexcept {
  if (block != nullptr) live_blocks.fetch_sub(1, relaxed);
  std::free(block);
}

template <typename Function>
Function* next_definition(const char* name) {
  return reinterpret_cast<Function*>(dlsym(RTLD_NEXT, name));
}

std::set<int> numbers_in(const char* folder, bool lists_descriptors) {
  std::set<int> numbers;
  DIR* listing = opendir(folder);
  require(listing != nullptr, "/proc is mounted");
  while (const dirent* entry = readdir(listing)) {
    if (entry->d_name[0] != '.') numbers.insert(std::stoi(entry->d_name));
  }
  if (lists_descriptors) numbers.erase(dirfd(listing));
  closedir(listing);
  return numbers;
}

}  // namespace

std::set<int> open_descriptors() { return numbers_in("/proc/self/fd", true); }
std::set<int> running_threads() { return numbers_in("/proc/self/task", false); }

std::string descriptor_target(int fd) {
  std::array<char, 256> target{};
  return readlink(("/proc/self/fd/" + std::to_string(fd)).c_str(), target.data(), target.size() - 1) > 0
             ? target.data()
             : "";
}

Footprint Footprint::now() {
  Footprint found;
  found.blocks = live_blocks.load(relaxed);
  if (!sanitized) found.heap_bytes = mallinfo2().uordblks + mallinfo2().hblkhd;
  found.descriptors = open_descriptors().size();
  found.threads = running_threads().size();
  found.resident_bytes = std::stoul(status_field("self", "VmRSS")) * 1024;
  std::ifstream maps{"/proc/self/maps"};
  for (std::string line; std::getline(maps, line);) {
    ++(line.at(line.find(' ') + 4) == 's' ? found.shared_mappings : found.private_mappings);
  }
  return found;
}

std::string Footprint::describe() const {
  return std::to_string(descriptors) + " descriptors, " + std::to_string(threads) + " threads, " +
         std::to_string(shared_mappings) + " shared and " + std::to_string(private_mappings) +
         " private mappings, " + std::to_string(blocks) + " blocks, " + std::to_string(heap_bytes >> 10U) +
         " KiB of heap, " + std::to_string(resident_bytes >> 10U) + " KiB resident";
}

Acquisitions::Acquisitions(By threads, uint64_t failing) {
  is_watcher = true;
  fallible_calls.store(0, relaxed);
  malloc_calls.store(0, relaxed);
  failing_call.store(failing, relaxed);
  counts_watcher.store(threads != By::other_threads, relaxed);
  counts_others.store(threads != By::this_thread, relaxed);
}

Acquisitions::~Acquisitions() {
  counts_watcher.store(false, relaxed);
  counts_others.store(false, relaxed);
  is_watcher = false;
}

uint64_t Acquisitions::count() const { return fallible_calls.load(relaxed) + malloc_calls.load(relaxed); }
bool Acquisitions::has_failed_one() const {
  return fallible_calls.load(relaxed) >= failing_call.load(relaxed);
}

Shortage::Shortage(uint32_t one_in, uint64_t seed) {
  shortage_draws.store(seed, relaxed);
  shortage_odds.store(one_in, relaxed);
}

Shortage::~Shortage() { shortage_odds.store(0, relaxed); }

void Shortage::shelter_this_thread(bool is_sheltered) noexcept { has_shelter = is_sheltered; }

bool Shortage::strikes() noexcept {
  const uint32_t odds = shortage_odds.load(relaxed);
  if (odds == 0 || has_shelter || Random{shortage_draws.fetch_add(1, relaxed)}.below(odds) != 0) return false;
  shortage_strikes.fetch_add(1, relaxed);
  return true;
}

uint64_t Shortage::strikes_so_far() noexcept { return shortage_strikes.load(relaxed); }

void expect_footprint(const Footprint& before, Where where) {
  const auto is_back = [&](const Footprint& now) {
    return now.descriptors == before.descriptors && now.threads <= before.threads &&
           now.shared_mappings == before.shared_mappings && now.blocks <= before.blocks;
  };
  for (const Deadline deadline; !is_back(Footprint::now()); usleep(1000)) {
    if (deadline.passed()) fail("had " + before.describe() + "; now " + Footprint::now().describe(), where);
  }
}

void expect_memory_as(const Footprint& before, Where where) {
  expect_footprint(before, where);
  if (sanitized) return;
  const Footprint after = Footprint::now();
  if (after.private_mappings > before.private_mappings + 8 ||
      after.heap_bytes > before.heap_bytes + (128U << 10U) ||
      after.resident_bytes > before.resident_bytes + (8U << 20U)) {
    fail("had " + before.describe() + "; now " + after.describe(), where);
  }
}

}  // namespace dapple::test

// These replace the run-time libraries' functions for the whole process.
// NOLINTBEGIN(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
#pragma GCC visibility push(default)

namespace test = dapple::test;

void* operator new(size_t size) { return test::allocate_or_throw(size, 1); }
void* operator new[](size_t size) { return test::allocate_or_throw(size, 1); }
void* operator new(size_t size, const std::nothrow_t& /*tag*/) noexcept { return test::allocate(size, 1); }
void* operator new[](size_t size, const std::nothrow_t& /*tag*/) noexcept { return test::allocate(size, 1); }
void* operator new(size_t size, std::align_val_t to) {
  return test::allocate_or_throw(size, static_cast<size_t>(to));
}
void* operator new[](size_t size, std::align_val_t to) {
  return test::allocate_or_throw(size, static_cast<size_t>(to));
}
void operator delete(void* block) noexcept { test::release(block); }
void operator delete[](void* block) noexcept { test::release(block); }
void operator delete(void* block, size_t /*size*/) noexcept { test::release(block); }
void operator delete[](void* block, size_t /*size*/) noexcept { test::release(block); }
void operator delete(void* block, std::align_val_t /*to*/) noexcept { test::release(block); }
void operator delete[](void* block, std::align_val_t /*to*/) noexcept { test::release(block); }
void operator delete(void* block, size_t /*size*/, std::align_val_t /*to*/) noexcept { test::release(block); }
void operator delete[](void* block, size_t /*size*/, std::align_val_t /*to*/) noexcept {
  test::release(block);
}

// A sanitizer needs these for itself.
#ifndef DAPPLE_TEST_SANITIZED
extern "C" {

void* mmap(void* address, size_t length, int protection, int flags, int fd, off_t offset) noexcept {
  static auto* const next = test::next_definition<void*(void*, size_t, int, int, int, off_t)>("mmap");
  if (!test::must_fail()) return next(address, length, protection, flags, fd, offset);
  errno = ENOMEM;
  return MAP_FAILED;
}

int pthread_create(pthread_t* thread, const pthread_attr_t* attributes, void* (*body)(void*),
                   void* argument) noexcept {
  static auto* const next =
      test::next_definition<int(pthread_t*, const pthread_attr_t*, void* (*)(void*), void*)>(
          "pthread_create");
  return test::must_fail() ? EAGAIN : next(thread, attributes, body, argument);
}

void* __libc_malloc(size_t size);
void __libc_free(void* block);
void* __libc_calloc(size_t count, size_t size);
void* __libc_realloc(void* block, size_t size);
void* __libc_memalign(size_t alignment, size_t size);

static void* counted(void* block) {
  if (test::is_counted()) test::malloc_calls.fetch_add(1, test::relaxed);
  return block;
}

// libdat2 has an operator new of its own, so its calls of malloc stand for that. Its blocks end in a mark.
static constinit std::pair<const void*, const void*> library_code;
[[gnu::constructor]] static void find_library_code() {
  dl_iterate_phdr(
      [](dl_phdr_info* object, size_t /*size*/, void* /*context*/) {
        if (!std::string_view{object->dlpi_name}.ends_with("/libdat2.so.2")) return 0;
        for (const Elf64_Phdr& segment : std::span{object->dlpi_phdr, object->dlpi_phnum}) {
          // NOLINTNEXTLINE(performance-no-int-to-ptr)
          const auto* start = reinterpret_cast<const char*>(object->dlpi_addr + segment.p_vaddr);
          if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0)
            library_code = {start, start + segment.p_memsz};
        }
        return 1;
      },
      nullptr);
  if (library_code.first == nullptr) std::abort();
}
static bool is_in_library(const void* code) {
  return code >= library_code.first && code < library_code.second;
}
static uintptr_t& last_word(void* block) {
  return static_cast<uintptr_t*>(block)[malloc_usable_size(block) / sizeof(uintptr_t) - 1];
}
static uintptr_t mark_of(void* block) { return reinterpret_cast<uintptr_t>(block) ^ 0x5DA9'91E5'0B10'C0DE; }

void* malloc(size_t size) noexcept {
  if (!is_in_library(__builtin_return_address(0))) return counted(__libc_malloc(size));
  void* block = test::must_fail() ? nullptr : __libc_malloc(size + sizeof(uintptr_t));
  if (block == nullptr) return nullptr;
  last_word(block) = mark_of(block);
  test::live_blocks.fetch_add(1, test::relaxed);
  return block;
}
void free(void* block) noexcept {
  if (block != nullptr && last_word(block) == mark_of(block)) {
    last_word(block) = 0;
    test::live_blocks.fetch_sub(1, test::relaxed);
  }
  __libc_free(block);
}
void* calloc(size_t count, size_t size) noexcept { return counted(__libc_calloc(count, size)); }
void* realloc(void* block, size_t size) noexcept { return counted(__libc_realloc(block, size)); }
void* aligned_alloc(size_t alignment, size_t size) noexcept {
  return counted(__libc_memalign(alignment, size));
}
int posix_memalign(void** block, size_t alignment, size_t size) noexcept {
  *block = counted(__libc_memalign(alignment, size));
  return *block != nullptr ? 0 : ENOMEM;
}
}
#endif

#pragma GCC visibility pop
// NOLINTEND(bugprone-reserved-identifier,readability-identifier-naming,readability-inconsistent-declaration-parameter-name)
