/* Two processors with store buffers.
 *
 * Stores wait in their processor's buffer and reach memory in order, at any later moment, as on x86-64.
 * Weaker reorderings, which the code rules out with acquire and release, are not modelled.
 * The including file defines the memory's size in WORDS, how many stores may be BUFFERED, and
 * LANDED(address), which runs as a store reaches memory. */

#include "steps.pml"

byte memory[WORDS];
chan buffer[2] = [BUFFERED] of { byte, byte };

#define store(processor, address, value) buffer[processor] ! address, value
#define fence(processor) empty(buffer[processor])
#define fence_step(step, processor) (!with(step) || len(buffer[processor]) == 0)

active proctype write_back() {
  byte address, value;
end:
  do
  :: d_step { buffer[0] ? address, value; memory[address] = value; LANDED(address); address = 0; value = 0 }
  :: d_step { buffer[1] ? address, value; memory[address] = value; LANDED(address); address = 0; value = 0 }
  od
}
