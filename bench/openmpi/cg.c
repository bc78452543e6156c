// The twin of examples/cg: change them together.
//
// Usage: cg SIZE REPEATS
//
// MPI's default error handler ends the job, so no call is checked.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

static const double tolerance = 1e-10;

static int rank, ranks, *counts, *starts;
static struct row {
	double diagonal, b;
	int32_t others[4];
} *rows;

static double sum(double part) {
	double total;
	MPI_Allreduce(&part, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
	return total;
}

// solve returns the number of steps.
static int solve(double *restrict x, double *restrict residual, double *restrict product, double *restrict whole) {
	int n = counts[rank], steps = 0;
	double *direction = whole + starts[rank], square = 0;
	for (int i = 0; i < n; i++) {
		x[i] = 0, residual[i] = direction[i] = rows[i].b;
		square += rows[i].b * rows[i].b;
	}
	square = sum(square);
	for (double goal = square * tolerance * tolerance; square > goal; steps++) {
		MPI_Allgatherv(MPI_IN_PLACE, 0, MPI_DOUBLE, whole, counts, starts, MPI_DOUBLE, MPI_COMM_WORLD);
		double curvature = 0;
		for (int i = 0; i < n; i++) {
			const int32_t *others = rows[i].others;
			product[i] = rows[i].diagonal * direction[i] - whole[others[0]] - whole[others[1]] - whole[others[2]] - whole[others[3]];
			curvature += direction[i] * product[i];
		}
		double length = square / sum(curvature), part = 0;
		for (int i = 0; i < n; i++) {
			x[i] += length * direction[i];
			residual[i] -= length * product[i];
			part += residual[i] * residual[i];
		}
		double next = sum(part), kept = next / square;
		for (int i = 0; i < n; i++) direction[i] = residual[i] + kept * direction[i];
		square = next;
	}
	return steps;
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
	int n = atoi(argv[1]), repeats = atoi(argv[2]);
	counts = allocate(ranks, sizeof *counts), starts = allocate(ranks, sizeof *starts);
	for (int r = 0, start = 0; r < ranks; start += counts[r++]) starts[r] = start, counts[r] = n / ranks + (r < n % ranks);
	int share = counts[rank];
	rows = allocate(share, sizeof *rows);
	for (int local = 0, i = starts[rank]; local < share; local++, i++) {
		rows[local] = (struct row){4.25 + i % 7 / 8.0, 1 + i % 11, {(i + n - 1) % n, (i + 1) % n, (i + n - n / 3) % n, (i + n / 3) % n}};
	}
	double *x = allocate(share, sizeof *x), *residual = allocate(share, sizeof *x), *product = allocate(share, sizeof *x);
	double *all = allocate(n, sizeof *all);

	int steps = solve(x, residual, product, all);
	double start = MPI_Wtime();
	for (int i = 0; i < repeats; i++) steps = solve(x, residual, product, all);
	double took = MPI_Wtime() - start;

	MPI_Gatherv(x, share, MPI_DOUBLE, all, counts, starts, MPI_DOUBLE, 0, MPI_COMM_WORLD);
	if (rank == 0) {
		double total = 0, highest = all[0];
		for (int i = 0; i < n; i++) total += all[i], highest = all[i] > highest ? all[i] : highest;
		printf("after %d steps: mean %.6f, highest %.6f\n", steps, total / n, highest);
		printf("%.3f µs each\n", took * 1e6 / repeats);
	}
	MPI_Finalize();
	return 0;
}
