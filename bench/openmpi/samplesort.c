// The twin of examples/samplesort: change them together.
//
// Usage: samplesort SIZE REPEATS
//
// MPI's default error handler ends the job, so no call is checked.
#include <inttypes.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int rank, ranks, *send_counts, *send_starts, *recv_counts, *recv_starts;
static uint32_t *mine, *samples;

static uint32_t median(uint32_t a, uint32_t b, uint32_t c) {
	uint32_t low = a < b ? a : b, high = a < b ? b : a;
	return c < low ? low : c > high ? high : c;
}

// sort is a quicksort that ends in insertion sort, like Go's. The C library's qsort, which
// calls a function for each comparison, would be an unfair handicap.
static void sort(uint32_t *keys, int n) {
	while (n > 16) {
		uint32_t pivot = median(keys[n / 4], keys[n / 2], keys[n / 4 * 3]);
		int i = -1, j = n;
		for (;;) {
			while (keys[++i] < pivot) {}
			while (keys[--j] > pivot) {}
			if (i >= j) break;
			uint32_t key = keys[i];
			keys[i] = keys[j];
			keys[j] = key;
		}
		sort(keys, i);
		keys += j + 1;
		n -= j + 1;
	}
	for (int i = 1; i < n; i++) {
		uint32_t key = keys[i];
		int j = i;
		for (; j > 0 && keys[j - 1] > key; j--) keys[j] = keys[j - 1];
		keys[j] = key;
	}
}

static int count_below(const uint32_t *keys, int n, uint32_t limit) {
	int low = 0;
	while (low < n) {
		int middle = low + (n - low) / 2;
		if (keys[middle] < limit) low = middle + 1;
		else n = middle;
	}
	return low;
}

// sample_sort returns the number of keys that it has put in sorted.
static int sample_sort(uint32_t *keys, int n, uint32_t *sorted) {
	sort(keys, n);
	for (int i = 0; i < ranks; i++) mine[i] = n > 0 ? keys[(int64_t)i * n / ranks] : UINT32_MAX;
	MPI_Allgather(mine, ranks, MPI_UINT32_T, samples, ranks, MPI_UINT32_T, MPI_COMM_WORLD);
	sort(samples, ranks * ranks);

	for (int r = 0, start = 0; r < ranks; start += send_counts[r++]) {
		send_starts[r] = start;
		send_counts[r] = r == ranks - 1 ? n - start : count_below(keys + start, n - start, samples[(r + 1) * ranks]);
	}
	MPI_Alltoall(send_counts, 1, MPI_INT, recv_counts, 1, MPI_INT, MPI_COMM_WORLD);
	int total = 0;
	for (int r = 0; r < ranks; total += recv_counts[r++]) recv_starts[r] = total;
	MPI_Alltoallv(keys, send_counts, send_starts, MPI_UINT32_T, sorted, recv_counts, recv_starts, MPI_UINT32_T, MPI_COMM_WORLD);
	sort(sorted, total);
	return total;
}

static uint32_t key_at(uint32_t index) {
	uint32_t mixed = (index + 1) * 2654435761u;
	return (mixed ^ mixed >> 15) * 2246822519u;
}

static void *allocate(size_t count, size_t size) {
	void *memory = calloc(count + 1, size);
	if (memory == NULL) MPI_Abort(MPI_COMM_WORLD, 1);
	return memory;
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	if (argc != 3) MPI_Abort(MPI_COMM_WORLD, 2);
	int n = atoi(argv[1]), repeats = atoi(argv[2]), share = (n + ranks - 1 - rank) / ranks;
	uint32_t *keys = allocate(share, sizeof *keys), *sorted = allocate(n, sizeof *sorted);
	mine = allocate(ranks, sizeof *mine), samples = allocate(ranks * ranks, sizeof *samples);
	send_counts = allocate(ranks, sizeof(int)), send_starts = allocate(ranks, sizeof(int));
	recv_counts = allocate(ranks, sizeof(int)), recv_starts = allocate(ranks, sizeof(int));

	uint64_t sums[2] = {0}, totals[2];
	double start = 0;
	for (int set = 0; set <= repeats; set++) {
		for (int i = 0; i < share; i++) keys[i] = key_at((uint32_t)set * n + i * ranks + rank);
		int64_t count = sample_sort(keys, share, sorted), position = 0;
		MPI_Exscan(&count, &position, 1, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD);
		if (rank == 0) position = 0;
		for (int i = 0; i < count; i++) {
			sums[0] += sorted[i];
			sums[1] += sorted[i] * (uint64_t)(position + i);
		}
		if (set == 0) start = MPI_Wtime();
	}
	MPI_Reduce(sums, totals, 2, MPI_UINT64_T, MPI_SUM, 0, MPI_COMM_WORLD);
	double took = MPI_Wtime() - start;
	if (rank == 0) {
		printf("%d keys: sum %" PRIu64 ", weighted sum %" PRIu64 "\n", n, totals[0], totals[1]);
		printf("%.3f µs each\n", took * 1e6 / repeats);
	}
	MPI_Finalize();
	return 0;
}
