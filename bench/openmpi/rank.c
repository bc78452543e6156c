// Open MPI's side of the mpi suite. It is the twin of mpirank.go and mpisteps.go: change them together.
//
// Usage: rank STEP BYTES WINDOW BATCH WARM-UP-MICROSECONDS MICROSECONDS
//
// MPI's default error handler ends the job, so no call is checked.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static int rank, ranks, words, window, count, room;
static uint64_t number, **messages;
static MPI_Request *requests;
static double *times;

static void require(int condition, const char *complaint) {
	if (!condition) {
		fprintf(stderr, "rank %d, step %llu: %s\n", rank, (unsigned long long)number, complaint);
		MPI_Abort(MPI_COMM_WORLD, 1);
	}
}

static void *resize(void *memory, size_t bytes) {
	memory = realloc(memory, bytes);
	require(memory != NULL, "out of memory");
	return memory;
}

static uint64_t pattern(int word) { return word * UINT64_C(0x9e3779b97f4a7c15); }

static void stamp(uint64_t *m, uint64_t n) { m[0] = m[words - 1] = n; }

static void check_stamp(const uint64_t *m, uint64_t n) { require(m[0] == n && m[words - 1] == n, "wrong message"); }

static void send_stamped(uint64_t n) {
	stamp(messages[0], n);
	MPI_Send(messages[0], words, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD);
}

static void receive_stamped(uint64_t n) {
	MPI_Recv(messages[0], words, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
	check_stamp(messages[0], n);
}

static void ping_pong(void) {
	if (rank == 0) {
		send_stamped(2 * number);
		receive_stamped(2 * number + 1);
	} else {
		receive_stamped(2 * number);
		send_stamped(2 * number + 1);
	}
}

static void stream(void) {
	uint64_t first = number * window, reply = number;
	for (int i = 0; i < window; i++) {
		if (rank == 0) {
			stamp(messages[i], first + i);
			MPI_Isend(messages[i], words, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, &requests[i]);
		} else {
			MPI_Irecv(messages[i], words, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD, &requests[i]);
		}
	}
	MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
	if (rank == 0) {
		MPI_Recv(&reply, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
		require(reply == number, "wrong reply");
		return;
	}
	for (int i = 0; i < window; i++) check_stamp(messages[i], first + i);
	MPI_Send(&reply, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
}

static void allreduce(void) {
	double mine = number + rank, sum;
	MPI_Allreduce(&mine, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	require(sum == number * ranks + ranks * (ranks - 1) / 2, "wrong sum");
}

static void barrier(void) { MPI_Barrier(MPI_COMM_WORLD); }

static void (*step_named(const char *name))(void) {
	if (strcmp(name, "ping-pong") == 0) return ping_pong;
	if (strcmp(name, "stream") == 0) return stream;
	if (strcmp(name, "allreduce") == 0) return allreduce;
	require(strcmp(name, "barrier") == 0, "there is no such step");
	return barrier;
}

static double microseconds(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec * 1e6 + t.tv_nsec / 1e3;
}

static void time_steps(void (*step)(void), int batch, double length) {
	double start = microseconds();
	count = 0;
	for (char more = 1; more;) {
		if (count + batch > room) times = resize(times, (room = 2 * (count + batch)) * sizeof *times);
		double last = microseconds();
		for (int i = 0; i < batch; i++) {
			number++;
			step();
			double now = microseconds();
			times[count++] = now - last;
			last = now;
		}
		more = last - start < length;
		MPI_Bcast(&more, 1, MPI_CHAR, 0, MPI_COMM_WORLD);
	}
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	require(argc == 7, "wrong number of arguments");
	void (*step)(void) = step_named(argv[1]);
	words = atoi(argv[2]) / sizeof(uint64_t);
	window = atoi(argv[3]);
	int batch = atoi(argv[4]);

	requests = resize(NULL, (window + 1) * sizeof *requests);
	messages = resize(NULL, (window + 1) * sizeof *messages);
	for (int i = 0; i < window; i++) {
		messages[i] = resize(NULL, words * sizeof(uint64_t));
		for (int word = 0; word < words; word++) messages[i][word] = rank == 0 ? pattern(word) : 0;
	}

	time_steps(step, batch / 10 + 1, atof(argv[5]));
	time_steps(step, batch, atof(argv[6]));

	for (int i = 0; i < window; i++) {
		for (int word = 1; word < words - 1; word++) require(messages[i][word] == pattern(word), "damaged message");
	}
	if (rank == 0) {
		for (int i = 0; i < count; i++) printf("%.3f\n", times[i]);
	}
	MPI_Finalize();
	return 0;
}
