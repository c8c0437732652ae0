package client

import "bytes"

// maxHeldBytes is the longest line that is sure to stay in one piece.
const maxHeldBytes = 1 << 20

// A lineJoiner holds back each stream's unfinished line, so that the other stream cannot break into it.
// Lines therefore come in the order in which they end.
type lineJoiner struct {
	emit func(Output) error
	// always is false if lines are joined only until the skipping is over.
	always bool
	// skip counts the lines still to pass over.
	skip int64
	// open has the unfinished lines of standard output and of standard error.
	open [2]Output
}

func indexOf(stderr bool) int {
	if stderr {
		return 1
	}
	return 0
}

func (j *lineJoiner) add(piece Output) error {
	if j.skip > 0 {
		piece.Data = j.passOver(piece)
		piece.Cut, piece.Lost = 0, ""
		if len(piece.Data) == 0 {
			return nil
		}
	}
	if j.skip == 0 && (!j.always || piece.Lost != "") {
		if err := j.flush(); err != nil {
			return err
		}
		if !j.always {
			return j.emit(piece)
		}
		if err := j.emit(Output{Cut: piece.Cut, Lost: piece.Lost}); err != nil {
			return err
		}
		piece.Cut, piece.Lost = 0, ""
	}
	return j.join(piece)
}

// passOver drops the lines that end in a piece, as long as lines are to be skipped, and gives the rest.
func (j *lineJoiner) passOver(piece Output) []byte {
	data := piece.Data
	for ; j.skip > 0; j.skip-- {
		_, rest, ends := bytes.Cut(data, []byte{'\n'})
		if !ends {
			break
		}
		data = rest
		j.open[indexOf(piece.Stderr)] = Output{}
	}
	return data
}

func (j *lineJoiner) join(piece Output) error {
	open := &j.open[indexOf(piece.Stderr)]
	end := bytes.LastIndexByte(piece.Data, '\n') + 1
	whole, rest := piece, piece.Data[end:]
	whole.Data = piece.Data[:end]
	if end > 0 || len(open.Data) >= maxHeldBytes {
		if err := j.release(open); err != nil {
			return err
		}
		if err := j.release(&whole); err != nil {
			return err
		}
	}
	if len(open.Data) == 0 {
		*open = Output{Stderr: piece.Stderr, Time: piece.Time}
	}
	open.Data = append(open.Data, rest...)
	return nil
}

func (j *lineJoiner) release(held *Output) error {
	piece := *held
	*held = Output{}
	if len(piece.Data) == 0 || j.skip > 0 {
		return nil
	}
	return j.emit(piece)
}

// flush gives up waiting for the ends of the lines. Each counts as a line.
func (j *lineJoiner) flush() error {
	if j.always && len(j.open[0].Data) > 0 && len(j.open[1].Data) > 0 {
		j.open[0].Data = append(j.open[0].Data, '\n')
	}
	for i := range j.open {
		unfinished := len(j.open[i].Data) > 0
		if err := j.release(&j.open[i]); err != nil {
			return err
		}
		if unfinished {
			j.skip = max(j.skip-1, 0)
		}
	}
	return nil
}
