// The oracle writes what Open MPI computes to FOLDER/RANK, one result a line. The Go files
// beside this folder do the same, in the same order, with packages mpi and topo.
//
// Usage: oracle FOLDER
#include <inttypes.h>
#include <mpi.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define WORLD MPI_COMM_WORLD

enum { MOST_RANKS = 9, LONGEST = 5003, LONGEST_IN_FULL = 32, MOST_AXES = 4, MOST_GRID_AXES = 3 };
enum kind { INTEGERS, FLOATS, MAPS };

static const int vectors[] = {0, 1, 7, 2047, 2048, 2049, LONGEST};
static const int blocks[] = {1, 31, 32, 33, 2500};
static const int units[] = {0, 1, 16, 1200}, reduced_units[] = {0, 1, 40};

static int rank, size;
static FILE *out;
static union word {
	int64_t integer;
	uint64_t bits;
	double real;
} data[MOST_RANKS * LONGEST], result[MOST_RANKS * LONGEST];

static void prepare(enum kind kind, int n) {
	for (int i = 0; i < n; i++) {
		uint32_t mixed = (rank * 65537u + i + 1) * 2654435761u;
		mixed = (mixed ^ mixed >> 15) * 2246822519u;
		int64_t small = (int64_t)(mixed >> 8) % 42 * 2 - 41;
		if (kind == FLOATS) data[i].real = small / 4.0;
		else data[i].integer = kind == MAPS ? mixed | 1 : small;
	}
	memset(result, 0, n * sizeof *result);
}

static void record(const union word *words, int n, const char *format, ...) {
	va_list arguments;
	va_start(arguments, format);
	vfprintf(out, format, arguments);
	va_end(arguments);
	fputc(':', out);
	uint64_t digest = 0;
	for (int i = 0; i < n; i++) {
		digest = (digest ^ digest >> 29 ^ words[i].bits) * UINT64_C(0x9e3779b97f4a7c15);
		if (n <= LONGEST_IN_FULL) fprintf(out, " %" PRIx64, words[i].bits);
	}
	if (n > LONGEST_IN_FULL) fprintf(out, " digest %" PRIx64, digest);
	fputc('\n', out);
}

static void compose(void *lower, void *higher, int *n, MPI_Datatype *type) {
	(void)type;
	int64_t *a = lower, *b = higher;
	for (int i = 0; i < *n; i++) {
		int64_t factor = a[i] & 0xffff;
		b[i] = (factor * (b[i] & 0xffff) & 0xffff) | ((factor * (b[i] >> 16) + (a[i] >> 16)) & 0xffff) << 16;
	}
}

// layout holds the length and the start of a block for each rank.
struct layout {
	int counts[MOST_RANKS], starts[MOST_RANKS], total;
};

// lay_out gives the blocks between each rank and one other, or else from that one to each.
static struct layout lay_out(int unit, int other, int outgoing) {
	struct layout l = {0};
	for (int r = 0; r < size; r++) {
		int from = outgoing ? other : r, to = outgoing ? r : other;
		l.starts[r] = l.total;
		l.total += l.counts[r] = (2 * from + from * to + 3 * to + 1) % 5 * unit;
	}
	return l;
}

static void reduce_in_parts(const char *name, enum kind kind, MPI_Datatype type, MPI_Op op, int unit) {
	prepare(kind, unit);
	MPI_Scan(data, result, unit, type, op, WORLD);
	record(result, unit, "Scan %s of %d", name, unit);
	prepare(kind, unit);
	MPI_Exscan(data, result, unit, type, op, WORLD);
	record(result, unit, "Exscan %s of %d", name, unit);
	struct layout l = lay_out(unit, 0, 0);
	prepare(kind, l.total);
	MPI_Reduce_scatter(data, result, l.counts, type, op, WORLD);
	record(result, l.counts[rank], "ReduceScatter %s by %d", name, unit);
}

static void reductions(const char *name, enum kind kind, MPI_Op op) {
	MPI_Datatype type = kind == FLOATS ? MPI_DOUBLE : MPI_INT64_T;
	for (int v = 0; v < COUNT(vectors); v++) {
		int n = vectors[v];
		prepare(kind, n);
		MPI_Allreduce(data, result, n, type, op, WORLD);
		record(result, n, "Allreduce %s of %d", name, n);
		for (int root = 0; root < size && (n == 7 || n == 2049); root++) {
			prepare(kind, n);
			MPI_Reduce(data, result, n, type, op, root, WORLD);
			if (rank == root) record(result, n, "Reduce %s of %d", name, n);
		}
	}
	for (int u = 0; u < COUNT(reduced_units); u++) reduce_in_parts(name, kind, type, op, reduced_units[u]);
}

static void movements(int n) {
	for (int root = 0; root < size; root++) {
		prepare(MAPS, n);
		MPI_Bcast(data, n, MPI_INT64_T, root, WORLD);
		record(data, n, "Bcast of %d from %d", n, root);
		prepare(MAPS, n * size);
		MPI_Gather(data, n, MPI_INT64_T, result, n, MPI_INT64_T, root, WORLD);
		if (rank == root) record(result, n * size, "Gather of %d", n);
		MPI_Scatter(data, n, MPI_INT64_T, result, n, MPI_INT64_T, root, WORLD);
		record(result, n, "Scatter of %d from %d", n, root);
	}
	MPI_Allgather(data, n, MPI_INT64_T, result, n, MPI_INT64_T, WORLD);
	record(result, n * size, "Allgather of %d", n);
	MPI_Alltoall(data, n, MPI_INT64_T, result, n, MPI_INT64_T, WORLD);
	record(result, n * size, "Alltoall of %d", n);
}

static void varying_movements(int unit) {
	for (int root = 0; root < size; root++) {
		struct layout l = lay_out(unit, root, 0);
		prepare(MAPS, l.total);
		MPI_Gatherv(data, l.counts[rank], MPI_INT64_T, result, l.counts, l.starts, MPI_INT64_T, root, WORLD);
		if (rank == root) record(result, l.total, "Gatherv by %d", unit);
		MPI_Scatterv(data, l.counts, l.starts, MPI_INT64_T, result, l.counts[rank], MPI_INT64_T, root, WORLD);
		record(result, l.counts[rank], "Scatterv by %d from %d", unit, root);
	}
	struct layout all = lay_out(unit, 0, 0), sent = lay_out(unit, rank, 1), due = lay_out(unit, rank, 0);
	prepare(MAPS, all.total);
	MPI_Allgatherv(data, all.counts[rank], MPI_INT64_T, result, all.counts, all.starts, MPI_INT64_T, WORLD);
	record(result, all.total, "Allgatherv by %d", unit);
	prepare(MAPS, sent.total);
	MPI_Alltoallv(data, sent.counts, sent.starts, MPI_INT64_T, result, due.counts, due.starts, MPI_INT64_T, WORLD);
	record(result, due.total, "Alltoallv by %d", unit);
}

static void non_blocking(int n, int root, MPI_Op composition) {
	static union word broadcast[LONGEST], composed[LONGEST], sum[LONGEST];
	MPI_Request requests[4];
	prepare(MAPS, n);
	memcpy(broadcast, data, n * sizeof *data);
	memcpy(sum, data, n * sizeof *data);
	MPI_Iallreduce(data, composed, n, MPI_INT64_T, composition, WORLD, &requests[3]);
	MPI_Ibcast(broadcast, n, MPI_INT64_T, root, WORLD, &requests[2]);
	MPI_Ibarrier(WORLD, &requests[1]);
	MPI_Iallreduce(MPI_IN_PLACE, sum, n, MPI_INT64_T, MPI_SUM, WORLD, &requests[0]);
	MPI_Allreduce(data, result, n, MPI_INT64_T, MPI_MAX, WORLD);
	MPI_Waitall(COUNT(requests), requests, MPI_STATUSES_IGNORE);
	record(composed, n, "Iallreduce composition of %d", n);
	record(broadcast, n, "Ibcast of %d from %d", n, root);
	record(sum, n, "Iallreduce sum in place of %d", n);
	record(result, n, "Allreduce behind others of %d", n);
}

static void late_barrier(void) {
	MPI_Comm reports;
	MPI_Comm_dup(WORLD, &reports);
	MPI_Request request;
	int done = 0;
	if (rank != 0) {
		MPI_Ibarrier(WORLD, &request);
		MPI_Test(&request, &done, MPI_STATUS_IGNORE);
	}
	int64_t over = done;
	MPI_Allgather(&over, 1, MPI_INT64_T, result, 1, MPI_INT64_T, reports);
	if (rank == 0) MPI_Ibarrier(WORLD, &request);
	record(result, size, "Ibarrier over before rank 0 came");
	MPI_Wait(&request, MPI_STATUS_IGNORE);
	MPI_Comm_free(&reports);
}

static void members(const char *name, MPI_Comm part) {
	if (part == MPI_COMM_NULL) {
		fprintf(out, "Split %s: none\n", name);
		return;
	}
	int new_rank, new_size;
	MPI_Comm_rank(part, &new_rank);
	MPI_Comm_size(part, &new_size);
	int64_t old_rank = rank;
	MPI_Allgather(&old_rank, 1, MPI_INT64_T, result, 1, MPI_INT64_T, part);
	record(result, new_size, "Split %s, rank %d of %d", name, new_rank, new_size);
	MPI_Comm_free(&part);
}

static void split(const char *name, int colour, int key) {
	MPI_Comm part;
	MPI_Comm_split(WORLD, colour < 0 ? MPI_UNDEFINED : colour, key, &part);
	members(name, part);
}

static void print_list(const int *list, int n) {
	for (int i = 0; i < n; i++) fprintf(out, i ? "x%d" : "%d", list[i]);
}

static int product(const int *list, int n) { return n ? list[0] * product(list + 1, n - 1) : 1; }

// each_list visits every list of n numbers from least to most, the last changing fastest.
static void each_list(int n, int least, int most, void (*visit)(const int *, int)) {
	int list[MOST_AXES];
	for (int i = 0; i < n; i++) list[i] = least;
	for (int i = 0; i >= 0;) {
		visit(list, n);
		for (i = n - 1; i >= 0 && ++list[i] > most; i--) list[i] = least;
	}
}

static void dims(const int *extents, int n) {
	int filled[MOST_AXES];
	memcpy(filled, extents, n * sizeof *filled);
	fputs("Dims ", out);
	print_list(extents, n);
	fputs(": ", out);
	// Open MPI 4.1 tests only that each fixed extent divides the size, and so takes 2x2 for 6
	// ranks. The standard calls that erroneous, so it counts as refused.
	if (MPI_Dims_create(size, n, filled) != MPI_SUCCESS || product(filled, n) != size) fputs("refused", out);
	else print_list(filled, n);
	fputc('\n', out);
}

static void print_grid(const char *call, int wraps, const int *extents, int n) {
	fprintf(out, "%s %s:", call, wraps ? "torus" : "mesh");
	print_list(extents, n);
}

static void print_rank(int r) { fprintf(out, r == MPI_PROC_NULL ? " none" : " %d", r); }

static void grids(const int *extents, int n) {
	for (int wraps = 0; wraps <= 1 && product(extents, n) == size; wraps++) {
		int periods[MOST_GRID_AXES] = {wraps, wraps, wraps}, coords[MOST_GRID_AXES];
		MPI_Comm grid;
		MPI_Cart_create(WORLD, n, extents, periods, 0, &grid);
		MPI_Cart_coords(grid, rank, n, coords);
		print_grid("Coords", wraps, extents, n);
		fputs(": ", out);
		print_list(coords, n);
		fputc('\n', out);
		for (int axis = 0; axis < n; axis++) {
			for (int by = -2; by <= 2; by++) {
				int source, destination;
				MPI_Cart_shift(grid, axis, by, &source, &destination);
				print_grid("Shift", wraps, extents, n);
				fprintf(out, " along %d by %d:", axis, by);
				print_rank(source);
				print_rank(destination);
				fputc('\n', out);
			}
		}
		MPI_Comm_free(&grid);
	}
}

int main(int argc, char **argv) {
	MPI_Init(&argc, &argv);
	MPI_Comm_rank(WORLD, &rank);
	MPI_Comm_size(WORLD, &size);
	char path[FILENAME_MAX];
	if (argc != 2 || size > MOST_RANKS) MPI_Abort(WORLD, 2);
	snprintf(path, sizeof path, "%s/%d", argv[1], rank);
	if (!(out = fopen(path, "w"))) MPI_Abort(WORLD, 1);

	for (enum kind kind = INTEGERS; kind <= FLOATS; kind++) {
		reductions(kind == FLOATS ? "float sum" : "integer sum", kind, MPI_SUM);
		reductions(kind == FLOATS ? "float product" : "integer product", kind, MPI_PROD);
		reductions(kind == FLOATS ? "float min" : "integer min", kind, MPI_MIN);
		reductions(kind == FLOATS ? "float max" : "integer max", kind, MPI_MAX);
	}
	MPI_Op composition;
	MPI_Op_create(compose, 0, &composition);
	reductions("composition", MAPS, composition);
	for (int b = 0; b < COUNT(blocks); b++) movements(blocks[b]);
	for (int u = 0; u < COUNT(units); u++) varying_movements(units[u]);
	for (int v = 0; v < COUNT(vectors); v++) non_blocking(vectors[v], v % size, composition);
	late_barrier();

	split("with equal keys", rank % 2, 0);
	split("in reverse", 0, -rank);
	split("with some ties", rank / 5 * 1000, rank * 2 % 3 - 1);
	split("with some left out", rank % 3 - 1, (size - rank) / 4);
	split("with all left out", -1, rank);
	split("into singles", size - rank, 7);
	MPI_Comm host;
	MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host);
	members("by host", host);

	for (int n = 1; n <= MOST_GRID_AXES; n++) each_list(n, 1, size, grids);
	// Last, since until here any error ends the job.
	MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
	for (int n = 1; n <= MOST_AXES && rank == 0; n++) each_list(n, -1, n <= 2 ? MOST_RANKS : 4, dims);

	MPI_Finalize();
	return fclose(out) != 0;
}
