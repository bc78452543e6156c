package farm

// inputPageSize is how many items share an entry in the map of an inputStore. An entry for each would
// cost more than all else that a small item needs.
const inputPageSize = 256

// inputStore keeps the inputs of a Source's unfinished items. The zero value is empty.
type inputStore struct {
	pages map[int]*inputPage
	// bytes is about what they take up.
	bytes int
}

type inputPage struct {
	inputs    [inputPageSize][]byte
	forgotten int
}

// inputOverhead is a slice's header, and about what its allocation wastes.
const inputOverhead = 32

func (s *inputStore) add(item int, input []byte) {
	page := s.pages[item/inputPageSize]
	if page == nil {
		if page = new(inputPage); s.pages == nil {
			s.pages = map[int]*inputPage{}
		}
		s.pages[item/inputPageSize] = page
	}
	page.inputs[item%inputPageSize], s.bytes = input, s.bytes+len(input)+inputOverhead
}

func (s *inputStore) get(item int) []byte {
	if page := s.pages[item/inputPageSize]; page != nil {
		return page.inputs[item%inputPageSize]
	}
	return nil
}

// forget must be called once for each item that was added.
func (s *inputStore) forget(item int) {
	page := s.pages[item/inputPageSize]
	s.bytes -= len(page.inputs[item%inputPageSize]) + inputOverhead
	page.inputs[item%inputPageSize] = nil
	if page.forgotten++; page.forgotten == inputPageSize {
		delete(s.pages, item/inputPageSize)
	}
}
