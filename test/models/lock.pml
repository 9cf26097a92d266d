/* The biased lock excludes, is fair to a thread that has waited, and never sticks: base/lock.h and lock.cpp.
 *
 * Two threads take it any number of times. Either may earn the bias whenever it holds the flag, and either
 * may be delayed between any two steps, so the bias can move away and back without its noticing. */

#define STEP_SHOW_THE_HOLD 1
#define STEP_A_SEAT_FOR_EACH_THREAD 2
#define STEP_CHECK_THE_BIAS_AGAIN 3
#define STEP_WITHDRAW_THE_HOLD 4
#define STEP_EXCHANGE_THE_FLAG 5
#define STEP_CLEAR_THE_BIAS 6
#define STEP_REMOTE_FENCE 7
#define STEP_WAIT_FOR_THE_HOLDER 8
#define STEP_BIAS_ONLY_UNDER_THE_FLAG 9
#define STEP_UNLOCK_BY_THE_SEAT 10
#define STEP_DEFER_ON_ARRIVAL 11
#define STEP_DEFER_WHILE_WAITING 12
#define STEP_THE_IMPATIENT_DO_NOT_DEFER 13
#define STEP_UNCOUNT_AFTER_WAITING 14
#define STEP_UNCOUNT_AFTER_REVOKING 15

#define USUAL 0 /* A thread's number plus one, or zero. */
#define FLAG 1
#define DATA 2 /* What the lock protects: the number of its last holder. */
#define SEATS 3
#define WORDS 5
#define BUFFERED 3
#define LANDED(address) skip
#include "machine.pml"

/* It changes only by atomic instructions, each of which is a fence. */
byte impatient;

#define other (1 - me)
#define held(thread) (SEATS + (with(STEP_A_SEAT_FOR_EACH_THREAD) -> thread : 0))

/* A processor sees its own stores at once. */
#define put(address, value) d_step { store(me, address, value); newest[address] = value }
#define is_buffered(address) (buffer[me] ?? [eval(address), _])
#define get(address) (is_buffered(address) -> newest[address] : memory[address])

/* For the assertions. A thread is `behind` if the other had run out of patience before it came. */
bool occupied, out_of_patience[2], behind[2];
byte last_holder, finished;

inline exchange_flag(won) {
  if
  :: with(STEP_EXCHANGE_THE_FLAG) -> d_step { fence(me); won = !memory[FLAG]; memory[FLAG] = 1 }
  :: else -> won = !get(FLAG); put(FLAG, 1)
  fi
}

#define defers() \
  (impatient != 0 && with(STEP_DEFER_WHILE_WAITING) && \
   !(out_of_patience[me] && with(STEP_THE_IMPATIENT_DO_NOT_DEFER)))

/* Looks that change nothing are left out, so a thread that would spin for ever blocks. */
inline wait_for_flag() {
  do
  :: won -> break
  :: !won && !get(FLAG) -> !defers(); exchange_flag(won)
  :: !won && get(FLAG) && !out_of_patience[me] ->
    d_step { fence(me); impatient++; out_of_patience[me] = true; behind[me] = false }
  od;
  if
  :: d_step { out_of_patience[me] && len(buffer[me]) == 0;
              STEP(STEP_UNCOUNT_AFTER_WAITING, impatient--);
              out_of_patience[me] = false; behind[other] = false }
  :: !out_of_patience[me]
  fi
}

inline revoke_bias() {
  d_step { fence(me); impatient++ }
  STEP(STEP_CLEAR_THE_BIAS, put(USUAL, 0));
  fence(me);
  fence_step(STEP_REMOTE_FENCE, other);
  !memory[held(other)] || !with(STEP_WAIT_FOR_THE_HOLDER);
  STEP(STEP_UNCOUNT_AFTER_REVOKING, impatient--)
}

inline take_flag() {
  atomic {
    behind[me] = out_of_patience[other];
    if :: impatient == 0 || !with(STEP_DEFER_ON_ARRIVAL) -> exchange_flag(won) :: else fi
  }
  wait_for_flag();
  d_step { assert(!behind[me]); won = false }
  if :: get(USUAL) == other + 1 -> revoke_bias() :: else fi;
  if :: put(USUAL, me + 1) :: skip fi
}

inline lock() {
  if
  :: get(USUAL) == me + 1 ->
    STEP(STEP_SHOW_THE_HOLD, put(held(me), 1));
    if
    :: atomic { get(USUAL) == me + 1 || !with(STEP_CHECK_THE_BIAS_AGAIN) -> by_bias = true }
    :: else -> STEP(STEP_WITHDRAW_THE_HOLD, put(held(me), 0)); take_flag()
    fi
  :: take_flag() /* Even with the bias, if other locks fill its seat. */
  fi
}

/* The bias does not tell how the lock was taken: it may have come or gone since. */
inline unlock() {
  if
  :: (with(STEP_UNLOCK_BY_THE_SEAT) -> by_bias : get(USUAL) == me + 1) -> put(held(me), 0)
  :: else -> put(FLAG, 0)
  fi;
  by_bias = false
}

proctype thread(bit me) {
  byte newest[WORDS];
  bool won, by_bias;
  do
  :: skip;
    lock();
    d_step { assert(!occupied && get(DATA) == last_holder); occupied = true }
    atomic { put(DATA, me); last_holder = me; occupied = false }
    unlock();
    if :: !with(STEP_BIAS_ONLY_UNDER_THE_FLAG) -> put(USUAL, me + 1) :: else fi
  :: break
  od;
  finished++
}

init {
  atomic {
    read_omitted_step();
    run thread(0);
    run thread(1)
  }
  timeout;
  assert(finished == 2)
}
