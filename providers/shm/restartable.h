// Loads and stores that happen only while a permit word is not zero. The test and the access form a
// restartable sequence: a thread that is preempted or stopped between the two starts again from the test.
// That is what lets a plain store to a peer's memory be revoked like a system call (see revocation.h).
#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>

#if defined(__x86_64__) && __has_include(<sys/rseq.h>)
#include <sys/rseq.h>
#define DAPPLE_RESTARTABLE 1
#endif

namespace dapple::shm::restartable {

using Permit = std::atomic<uint64_t>;

#ifdef DAPPLE_RESTARTABLE

inline rseq& thread_area() noexcept {
  return *reinterpret_cast<rseq*>(static_cast<char*>(__builtin_thread_pointer()) + __rseq_offset);
}

// Whether the C library has registered this thread with the kernel.
inline bool available() noexcept {
  return __rseq_size != 0 &&
         static_cast<int32_t>(__atomic_load_n(&thread_area().cpu_id, __ATOMIC_RELAXED)) >= 0;
}

// Labels: 1 to 2 is the sequence, 3 its descriptor, and 4 where the kernel resumes, behind glibc's signature.
// The zero flag is set at the end if the permit was withdrawn; `access` must leave it clear.
// clang-format off
#define DAPPLE_IF_PERMITTED(access, afterwards)            \
  ".pushsection .data.rel.ro.dapple_rseq, \"aw?\"\n"       \
  ".balign 32\n"                                           \
  "3: .long 0, 0\n"                                        \
  ".quad 1f, 2f - 1f, 4f\n"                                \
  ".popsection\n"                                          \
  "jmp 4f\n"                                               \
  ".byte 0x0f, 0xb9, 0x3d\n"                               \
  ".long 0x53053053\n"                                     \
  "4: leaq 3b(%%rip), %%r11\n"                             \
  "movq %%r11, %[current]\n"                               \
  "1: cmpq $0, %[permit]\n"                                \
  "je 5f\n"                                                \
  access "\n"                                              \
  "2: " afterwards "\n"                                    \
  "5:\n"
// clang-format on

// Returns the number of bytes that were not copied.
inline size_t copy(const Permit& permit, std::byte* to, const std::byte* from, size_t length) noexcept {
  asm volatile(DAPPLE_IF_PERMITTED("rep movsb", "")
               : "+D"(to), "+S"(from), "+c"(length), [current] "=m"(thread_area().rseq_cs)
               : [permit] "m"(permit)
               : "r11", "cc", "memory");
  return length;
}

template <class Word>
bool store(const Permit& permit, Word& to, Word value) noexcept {
  bool refused = false;
  asm volatile(DAPPLE_IF_PERMITTED("mov %[value], %[to]", "")
               : [to] "=m"(to), [current] "=m"(thread_area().rseq_cs), "=@ccz"(refused)
               : [permit] "m"(permit), [value] "r"(value)
               : "r11", "memory");
  return !refused;
}

// Both leave the old value in their last argument.
inline bool fetch_add(const Permit& permit, uint64_t& word, uint64_t& addend) noexcept {
  bool refused = false;
  asm volatile(DAPPLE_IF_PERMITTED("lock xaddq %[addend], %[word]", "testq %%r11, %%r11")
               : [word] "+m"(word), [addend] "+r"(addend), [current] "=m"(thread_area().rseq_cs),
                 "=@ccz"(refused)
               : [permit] "m"(permit)
               : "r11", "memory");
  return !refused;
}

inline bool compare_swap(const Permit& permit, uint64_t& word, uint64_t swap, uint64_t& compare) noexcept {
  bool refused = false;
  asm volatile(DAPPLE_IF_PERMITTED("lock cmpxchgq %[swap], %[word]", "testq %%r11, %%r11")
               : [word] "+m"(word), "+a"(compare), [current] "=m"(thread_area().rseq_cs), "=@ccz"(refused)
               : [permit] "m"(permit), [swap] "r"(swap)
               : "r11", "memory");
  return !refused;
}

#undef DAPPLE_IF_PERMITTED

#else

// Elsewhere nothing is permitted, and mapped memory is reached like any other.
inline bool available() noexcept { return false; }
inline size_t copy(const Permit&, std::byte*, const std::byte*, size_t length) noexcept { return length; }
template <class Word>
bool store(const Permit&, Word&, Word) noexcept {
  return false;
}
inline bool fetch_add(const Permit&, uint64_t&, uint64_t&) noexcept { return false; }
inline bool compare_swap(const Permit&, uint64_t&, uint64_t, uint64_t&) noexcept { return false; }

#endif

}  // namespace dapple::shm::restartable
