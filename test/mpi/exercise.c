/* An MPI-2 program that checks every word it moves: ping-pong from 0 bytes to 16 MiB, all-to-all,
 * all-reduce, and one-sided put and get. The script beside it builds and starts it. */
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { largest = 16 << 20 };

static int rank, ranks;
static unsigned char *outgoing, *incoming, *expected;

static void require(int condition, const char* what, int size) {
  if (condition) return;
  fprintf(stderr, "FAILED on rank %d: %s (%d bytes)\n", rank, what, size);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

/* What `from` gives `to`. Every step has its own `salt`, so that data left from an earlier one shows. */
static void fill(unsigned char* data, int size, int from, int to, int salt) {
  uint64_t word = (uint64_t)size << 32 | (uint64_t)salt << 16 | (uint64_t)from << 8 | (uint64_t)to;
  for (int done = 0; done < size; done += 8) {
    word = word * 6364136223846793005U + 1442695040888963407U;
    const uint64_t mixed = word ^ word >> 32;
    if (size - done >= 8) {
      memcpy(data + done, &mixed, 8);
    } else {
      memcpy(data + done, &mixed, (size_t)(size - done));
    }
  }
}

static void verify(const unsigned char* data, int size, int from, int to, int salt, const char* what) {
  fill(expected, size, from, to, salt);
  require(memcmp(data, expected, (size_t)size) == 0, what, size);
}

static void send_checked(int size, int peer, int salt) {
  fill(outgoing, size, rank, peer, salt);
  MPI_Send(outgoing, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD);
}

static void receive_checked(int size, int peer, int salt) {
  MPI_Status status;
  int count = -1;
  incoming[size] = 0xA5;
  MPI_Recv(incoming, size, MPI_BYTE, peer, 0, MPI_COMM_WORLD, &status);
  MPI_Get_count(&status, MPI_BYTE, &count);
  require(count == size, "ping-pong length", size);
  require(incoming[size] == 0xA5, "ping-pong wrote past the end", size);
  verify(incoming, size, peer, rank, salt, "ping-pong data");
}

static void round_trip(int size, int salt) {
  const int peer = rank ^ 1;
  if (rank < peer) send_checked(size, peer, salt);
  receive_checked(size, peer, salt);
  if (rank > peer) send_checked(size, peer, salt);
}

/* Powers of four, and odd sizes between those that lie around the eager limits. */
static void ping_pong(void) {
  round_trip(0, 0);
  for (int size = 1; size <= largest; size *= 4) {
    round_trip(size, 1);
    if (size <= 256 << 10) round_trip(2 * size + 1, 2);
  }
}

/* Enough small messages, unanswered, to run out of credits and to wrap the eager RDMA rings. */
static void burst(void) {
  enum { messages = 300 };
  const int peer = rank ^ 1;
  for (int turn = 0; turn < 2; ++turn) {
    for (int i = 0; i < messages; ++i) (rank % 2 == turn ? send_checked : receive_checked)(i * 7, peer, i);
  }
}

static void all_to_all(int size) {
  for (int peer = 0; peer < ranks; ++peer) fill(outgoing + peer * size, size, rank, peer, 3);
  MPI_Alltoall(outgoing, size, MPI_BYTE, incoming, size, MPI_BYTE, MPI_COMM_WORLD);
  for (int peer = 0; peer < ranks; ++peer) verify(incoming + peer * size, size, peer, rank, 3, "all-to-all");
}

static void all_reduce(int size) {
  const int count = size / (int)sizeof(int);
  int* mine = (int*)outgoing;
  int* sums = (int*)incoming;
  for (int i = 0; i < count; ++i) mine[i] = (rank + 1) * (i + size);
  MPI_Allreduce(mine, sums, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  for (int i = 0; i < count; ++i)
    require(sums[i] == ranks * (ranks + 1) / 2 * (i + size), "all-reduce", size);
}

/* Each rank puts into the next one's window, and gets from the one before what that was given. */
static void put_and_get(MPI_Win window, const unsigned char* exposed, int size) {
  const int next = (rank + 1) % ranks;
  const int previous = (rank + ranks - 1) % ranks;
  fill(outgoing, size, rank, next, 4);
  MPI_Win_fence(0, window);
  MPI_Put(outgoing, size, MPI_BYTE, next, 0, size, MPI_BYTE, window);
  MPI_Win_fence(0, window);
  verify(exposed, size, previous, rank, 4, "put");
  MPI_Get(incoming, size, MPI_BYTE, previous, 0, size, MPI_BYTE, window);
  MPI_Win_fence(0, window);
  verify(incoming, size, (previous + ranks - 1) % ranks, previous, 4, "get");
}

static void check_everything(void) {
  static const int sizes[] = {8, 4096, 300000};
  enum { count = sizeof sizes / sizeof *sizes };
  /* First, so that on-demand connections are asked for from both ends at once. */
  for (int i = 0; i < count; ++i) all_to_all(sizes[i]);
  ping_pong();
  burst();
  for (int i = 0; i < count; ++i) all_reduce(sizes[i]);

  unsigned char* exposed = NULL;
  MPI_Win window;
  MPI_Alloc_mem(sizes[count - 1], MPI_INFO_NULL, &exposed);
  MPI_Win_create(exposed, sizes[count - 1], 1, MPI_INFO_NULL, MPI_COMM_WORLD, &window);
  for (int i = 0; i < count; ++i) put_and_get(window, exposed, sizes[i]);
  MPI_Win_free(&window);
  MPI_Free_mem(exposed);
}

/* test/mpi/run defines DAPPLE_LIBRARIES as their folder. */
static int has_loaded(const char* library) {
  char line[4096];
  int found = 0;
  FILE* maps = fopen("/proc/self/maps", "r");
  while (maps && fgets(line, sizeof line, maps)) found |= strstr(line, library) != NULL;
  if (maps) fclose(maps);
  return found;
}

int main(int argc, char** argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  require(ranks % 2 == 0 && ranks <= 32, "the number of ranks must be even, and at most 32", 0);
  require(has_loaded(DAPPLE_LIBRARIES "/libdat"), "MPI has not loaded Dapple", 0);
  outgoing = malloc(largest);
  incoming = malloc(largest + 1);
  expected = malloc(largest);
  require(outgoing && incoming && expected, "malloc", largest);

  check_everything();

  free(outgoing);
  free(incoming);
  free(expected);
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  printf("rank %d passed\n", rank);
  return 0;
}
