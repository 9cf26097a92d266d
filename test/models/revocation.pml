/* Nothing touches a region after it is revoked, and a stopped peer cannot hold the revocation up:
 * providers/shm/revocation.cpp, remote_memory.cpp and restartable.h.
 *
 * An accessor makes copies, through the kernel or through a mapping, to the region that is being revoked or
 * to another. It may be stopped and continued at any moment outside the kernel, or stay stopped for good.
 * The owner removes the key, or closes the connection. */

#define STEP_TAKE_THE_ACCESS 1
#define STEP_PUBLISH_THE_RANGE 2
#define STEP_ACCESSOR_FENCE 3
#define STEP_CHECK_THE_KEY_AGAIN 4
#define STEP_CHECK_FOR_CLOSING 5
#define STEP_KERNEL_READS_THE_SHARED_RANGE 6
#define STEP_TEST_THE_PERMIT 7
#define STEP_RESTART_THE_SEQUENCE 8
#define STEP_GIVE_UP_ONLY_AFTERWARDS 9
#define STEP_GIVE_UP 10
#define STEP_RETRY_IF_WITHDRAWN 11
#define STEP_REMOVE_THE_PERMISSION 12
#define STEP_OWNER_FENCE 13
#define STEP_ZERO_THE_RANGE 14
#define STEP_ZERO_BEFORE_ASKING 15
#define STEP_WAIT_FOR_THE_COPY 16
#define STEP_ASK_IF_IT_RUNS 17

#define COPIES 3

#define ACCESSOR 0
#define OWNER 1

/* The first two are the regions themselves; a range names one of them, or is zero. */
#define REVOKED 1
#define OTHER 2
#define KEY_GONE 3
#define CLOSED 4
#define RANGE 5
#define HOLDER 6
#define WORDS 7
#define BUFFERED 3

bool closing, returned;

#define LANDED(address) assert(!(returned && (address == REVOKED || (address == OTHER && closing))))
#include "machine.pml"

bool in_kernel, stopped, interrupted;

/* A processor sees its own stores at once. */
#define load_range() (buffer[ACCESSOR] ?? [RANGE, _] -> region : memory[RANGE])

/* process_vm_writev reads its list first, and copies afterwards. */
inline through_kernel() {
  d_step {
    in_kernel = true;
    target = (with(STEP_KERNEL_READS_THE_SHARED_RANGE) -> load_range() : region)
  }
  if :: target != 0 -> store(ACCESSOR, target, 1) :: else fi;
  in_kernel = false
}

#define restarts() (interrupted && with(STEP_RESTART_THE_SEQUENCE))

inline through_mapping() {
  do
  :: d_step { interrupted = false; target = (with(STEP_TEST_THE_PERMIT) -> load_range() : region) }
    if
    :: target == 0 -> break
    :: target != 0 && restarts()
    :: atomic { target != 0 && !restarts() && len(buffer[ACCESSOR]) < BUFFERED -> store(ACCESSOR, region, 1) }
      break
    fi
  od
}

proctype accessor() provided (!stopped) {
  byte serial, region, target;
  bool permitted;
  do
  :: serial < COPIES ->
    /* check_key has passed, at any earlier time. */
    if :: region = REVOKED :: region = OTHER fi;
retry:
    /* RemoteMemory::take */
    serial++;
    STEP(STEP_PUBLISH_THE_RANGE, store(ACCESSOR, RANGE, region));
    STEP(STEP_TAKE_THE_ACCESS, store(ACCESSOR, HOLDER, serial));
    fence_step(STEP_ACCESSOR_FENCE, ACCESSOR);
    permitted = !(region == REVOKED && memory[KEY_GONE] && with(STEP_CHECK_THE_KEY_AGAIN));
    permitted = permitted && !(memory[CLOSED] && with(STEP_CHECK_FOR_CLOSING));

    if :: !with(STEP_GIVE_UP_ONLY_AFTERWARDS) -> store(ACCESSOR, HOLDER, 0) :: else fi;
    if
    :: permitted -> through_kernel()
    :: permitted -> through_mapping()
    :: else -> target = 0
    fi;
    STEP(STEP_GIVE_UP, store(ACCESSOR, HOLDER, 0));
    /* A withdrawal may hit a later copy than it was meant for. That one must not fail, or try for ever. */
    if
    :: permitted && target == 0 && with(STEP_RETRY_IF_WITHDRAWN) -> assert(serial <= COPIES); goto retry
    :: else -> assert(target != 0 || region == REVOKED || closing)
    fi
  :: break
  od
}

/* A thread that leaves its processor has emptied its store buffer. */
proctype stopper() {
  do
  :: d_step { !in_kernel && len(buffer[ACCESSOR]) == 0; stopped = true; interrupted = true }
    if :: stopped = false :: break fi
  :: break
  od
}

/* PublishedKeys::Entry::withdraw or ShmLink::halt. Its last resort, a deadline, is left out. */
proctype owner() {
  byte holder, range;
  STEP(STEP_REMOVE_THE_PERMISSION, store(OWNER, (closing -> CLOSED : KEY_GONE), 1));
  fence_step(STEP_OWNER_FENCE, OWNER);
  holder = memory[HOLDER];
  range = memory[RANGE];
  if
  :: holder != 0 && (range != OTHER || closing) ->
    STEP(STEP_ZERO_THE_RANGE, store(OWNER, RANGE, 0));
    fence_step(STEP_ZERO_BEFORE_ASKING, OWNER);
    memory[HOLDER] != holder || (stopped && with(STEP_ASK_IF_IT_RUNS)) || !with(STEP_WAIT_FOR_THE_COPY)
  :: else
  fi;
  returned = true
}

init {
  atomic {
    read_omitted_step();
    if :: closing = true :: skip fi;
    run accessor();
    run stopper();
    run owner()
  }
  timeout;
  assert(returned)
}
