package farm

import "github.com/srcp/srcp/internal/parallel/schedule"

const (
	// chunkBytes is what a chunk's input, and its result, should each come to at most: enough to
	// make the round trip for the next one cheap.
	chunkBytes = 4 << 20
	// allChunkBytes bounds that for all cores together.
	allChunkBytes = 32 << 20
)

// noteResultSize follows a rise in the size of results at once, and a fall by halves.
func (r *run) noteResultSize(bytes, items int) { r.itemBytes = max(bytes/items, r.itemBytes/2) }

// fit returns how many items of a range should go out together.
func (r *run) fit(items schedule.Range) int {
	unit, budget := r.job.Chunk, min(chunkBytes, allChunkBytes/max(len(r.cores), 1))
	count := min(items.Len(), max(min(maxChunk, budget/max(r.itemBytes, 1))/unit, 1)*unit)
	for i, size := 0, 0; i < count && r.job.hasInput(); i++ {
		if size += len(r.input(items.From + i)); size > MaxInput || size > budget && i > 0 && i%unit == 0 {
			return max(i, 1)
		}
	}
	return count
}

func (r *run) chunk(items schedule.Range) *Chunk {
	c := &Chunk{From: items.From, To: items.To, Multiline: r.job.Multiline}
	for item := items.From; item < items.To && r.job.hasInput(); item++ {
		c.Inputs = append(c.Inputs, r.input(item))
	}
	return c
}
