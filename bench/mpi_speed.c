/* Latency, message rate and bandwidth between two MPI ranks, in the manner of the OSU benchmarks, with the
 * data verified. scripts/bench builds it with each library's mpicc. */
#define _POSIX_C_SOURCE 200112L
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const char usage[] =
    "Usage: mpirun -np 2 mpi-speed [latency|rate|bandwidth [BYTES [COUNT]]]\n"
    "latency    the mean one-way time of COUNT round trips (8 bytes)\n"
    "rate       COUNT messages, in windows of 64 that the receiver answers (8 bytes)\n"
    "bandwidth  the same (1 MiB)\n"
    "With no argument it measures all three.\n";

enum { window = 64, largest_size = 1 << 28, largest_count = 1 << 30, bytes_kept_apart = 8 << 20 };
enum { data_tag, answer_tag };

/* `stride` leads from one message's buffer to the next. It is 0 while the clock runs. */
struct Pass {
  int size;
  int count;
  size_t stride;
  unsigned seed;
};

struct Measure {
  const char* name;
  int default_size;
  void (*exchange)(struct Pass);
  void (*print)(struct Pass, double seconds);
};

static int rank;
static unsigned char *source, *sink;

static void fail(const char* why, const struct Pass pass) {
  fprintf(stderr, "mpi-speed: rank %d: %s, with messages of %d bytes\n", rank, why, pass.size);
  MPI_Abort(MPI_COMM_WORLD, 1);
}

static size_t extent(const struct Pass pass) {
  return (size_t)(pass.count - 1) * pass.stride + (size_t)pass.size;
}

/* Never 0, so a byte that is missing from the cleared sink shows. */
static unsigned char byte_at(size_t place, unsigned seed) {
  return (unsigned char)(((unsigned)place + (seed << 28)) * 2654435761U >> 24 | 1);
}

/* The last byte of each message counts the round trips. */
static void ping_pong(const struct Pass pass) {
  for (int i = 0; i < pass.count; ++i) {
    const size_t first = (size_t)i * pass.stride;
    const size_t last = first + (size_t)pass.size - 1;
    source[last] = (unsigned char)(i | 0x80);
    if (rank == 0) MPI_Send(source + first, pass.size, MPI_BYTE, 1, data_tag, MPI_COMM_WORLD);
    MPI_Recv(sink + first, pass.size, MPI_BYTE, 1 - rank, data_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) MPI_Send(source + first, pass.size, MPI_BYTE, 0, data_tag, MPI_COMM_WORLD);
    if (sink[last] != source[last]) fail("a message has the wrong number", pass);
  }
}

static void stream(const struct Pass pass) {
  MPI_Request requests[window];
  for (int sent = 0; sent < pass.count;) {
    int posted = 0;
    int answer = 0;
    for (; posted < window && sent < pass.count; ++posted, ++sent) {
      const size_t first = (size_t)sent * pass.stride;
      if (rank == 0) {
        MPI_Isend(source + first, pass.size, MPI_BYTE, 1, data_tag, MPI_COMM_WORLD, &requests[posted]);
      } else {
        MPI_Irecv(sink + first, pass.size, MPI_BYTE, 0, data_tag, MPI_COMM_WORLD, &requests[posted]);
      }
    }
    MPI_Waitall(posted, requests, MPI_STATUSES_IGNORE);
    if (rank == 1) {
      MPI_Send(&sent, 1, MPI_INT, 0, answer_tag, MPI_COMM_WORLD);
    } else {
      MPI_Recv(&answer, 1, MPI_INT, 1, answer_tag, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
      if (answer != sent) fail("a window has the wrong answer", pass);
    }
  }
}

static void print_latency(const struct Pass pass, double seconds) {
  printf("latency %.4f us\n", seconds / pass.count / 2 * 1e6);
}

static void print_rate(const struct Pass pass, double seconds) {
  printf("rate %.6g M/s\n", pass.count / seconds / 1e6);
}

static void print_bandwidth(const struct Pass pass, double seconds) {
  printf("bandwidth %.6g GB/s\n", pass.count / seconds * pass.size / 1e9);
}

static const struct Measure measures[] = {{"latency", 8, ping_pong, print_latency},
                                          {"rate", 8, stream, print_rate},
                                          {"bandwidth", 1 << 20, stream, print_bandwidth}};
enum { measure_count = sizeof measures / sizeof *measures };

/* Returns the seconds that the messages took. Both ranks make the same source, so a sink must equal it. */
static double run_pass(const struct Measure* measure, const struct Pass pass) {
  const size_t length = extent(pass);
  for (size_t place = 0; place < length; ++place) source[place] = byte_at(place, pass.seed);
  memset(sink, 0, length);
  MPI_Barrier(MPI_COMM_WORLD);
  const double start = MPI_Wtime();
  measure->exchange(pass);
  const double seconds = MPI_Wtime() - start;
  const int received = rank == 1 || measure->exchange == ping_pong;
  if (received && memcmp(sink, source, length) != 0) fail("wrong data", pass);
  MPI_Barrier(MPI_COMM_WORLD);
  return seconds;
}

static unsigned char* allocate(const struct Pass pass) {
  void* memory = NULL;
  if (posix_memalign(&memory, (size_t)sysconf(_SC_PAGESIZE), extent(pass)) != 0) fail("no memory", pass);
  return memory;
}

static int clamp(int value, int lowest, int highest) {
  return value < lowest ? lowest : value > highest ? highest : value;
}

/* First every message has a buffer of its own, so that every byte is compared. A warm-up follows. A size or
 * count of 0 means the usual one. */
static void run(const struct Measure* measure, int size, int count) {
  if (size == 0) size = measure->default_size;
  if (count == 0) count = clamp(500000000 / (size + 5000), window, largest_count);
  const struct Pass apart = {size, clamp(bytes_kept_apart / size, 1, 4 * window), (size_t)size, 1};
  const struct Pass warm_up = {size, count / 10 + 1, 0, 2};
  const struct Pass timed = {size, count, 0, 3};
  source = allocate(apart);
  sink = allocate(apart);
  run_pass(measure, apart);
  run_pass(measure, warm_up);
  const double seconds = run_pass(measure, timed);
  if (rank == 0) measure->print(timed, seconds);
  free(source);
  free(sink);
}

/* Returns -1 for anything but a number from 1 to `highest`. */
static int parse(const char* text, int highest) {
  char* end = NULL;
  const long value = strtol(text, &end, 10);
  return *end == '\0' && value >= 1 && value <= highest ? (int)value : -1;
}

int main(int argc, char** argv) {
  int ranks = 0;
  int measured = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  const int size = argc > 2 ? parse(argv[2], largest_size) : 0;
  const int count = argc > 3 ? parse(argv[3], largest_count) : 0;
  const int sound = ranks == 2 && argc <= 4 && size >= 0 && count >= 0;
  for (int i = 0; sound && i < measure_count; ++i) {
    if (argc > 1 && strcmp(argv[1], measures[i].name) != 0) continue;
    run(&measures[i], size, count);
    ++measured;
  }
  if (measured == 0 && rank == 0) fputs(usage, stderr);
  MPI_Finalize();
  return measured == 0 ? 2 : 0;
}
