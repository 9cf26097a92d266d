/* The start of the kernel's area, and where glibc 2.35 and later keep it. The size is 0 under an earlier one.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct rseq {
  uint32_t cpu_id_start;
  uint32_t cpu_id;
  uint64_t rseq_cs;
};

#define RSEQ_SIG 0x53053053
#define __rseq_offset dapple_rseq_offset
#define __rseq_size dapple_rseq_size

__BEGIN_DECLS
extern __attribute__((visibility("hidden"))) ptrdiff_t dapple_rseq_offset;
extern __attribute__((visibility("hidden"))) unsigned dapple_rseq_size;
__END_DECLS
