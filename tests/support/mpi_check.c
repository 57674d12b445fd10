// An MPI worker for tests: mpi_check [ACTION RANK]. Prints what it sees of its world; then, in the first
// attempt, RANK takes the action while the others wait for it in a barrier.
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int variable(const char* name) {
  const char* value = getenv(name);
  return value ? atoi(value) : -1;
}

static void report(void) {
  int rank = 0, size = 0, sum = 0, node_rank = 0, node_size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  const int term = rank + 1;
  MPI_Allreduce(&term, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);

  MPI_Comm node;
  MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node);
  MPI_Comm_rank(node, &node_rank);
  MPI_Comm_size(node, &node_size);
  // Proves that the node's ranks share memory, and gives a dead attempt some to leave behind.
  MPI_Win window;
  int* mine = NULL;
  MPI_Win_allocate_shared(sizeof(int), sizeof(int), MPI_INFO_NULL, node, &mine, &window);
  *mine = rank;
  MPI_Barrier(node);
  const int first_on_node = mine[-node_rank];
  MPI_Win_free(&window);

  printf("attempt %d RANK %d is rank %d of %d, sum %d, on a node of %d from rank %d\n",
         variable("TORCHELASTIC_RESTART_COUNT"), variable("RANK"), rank, size, sum, node_size, first_on_node);
  fflush(stdout);
  MPI_Barrier(MPI_COMM_WORLD);
}

static void spawn(void) {
  MPI_Comm child;
  MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
  const int result = MPI_Comm_spawn("/bin/true", MPI_ARGV_NULL, 1, MPI_INFO_NULL, 0, MPI_COMM_SELF, &child,
                                    MPI_ERRCODES_IGNORE);
  puts(result == MPI_SUCCESS ? "spawned" : "spawn refused");
}

int main(int argc, char** argv) {
  const int acts =
      argc == 3 && atoi(argv[2]) == variable("RANK") && variable("TORCHELASTIC_RESTART_COUNT") == 0;
  const char* action = acts ? argv[1] : "";
  if (strcmp(action, "skip-init") == 0) return 0;
  MPI_Init(NULL, NULL);
  if (argc == 2) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    printf("initialized at %lld.%09ld\n", (long long)now.tv_sec, now.tv_nsec);
    return MPI_Finalize();
  }
  report();
  if (strcmp(action, "die") == 0) raise(SIGKILL);
  if (strcmp(action, "abort") == 0) MPI_Abort(MPI_COMM_WORLD, 7);
  if (strcmp(action, "abort-with-0") == 0) MPI_Abort(MPI_COMM_WORLD, 0);
  if (strcmp(action, "skip-finalize") == 0) _exit(0);
  if (strcmp(action, "spawn") == 0) spawn();
  if (strcmp(action, "hang") == 0) pause();
  MPI_Barrier(MPI_COMM_WORLD);
  return MPI_Finalize();
}
