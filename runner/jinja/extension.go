package jinja

// Wary may be implemented by a Context, to refuse text whose truth is not what its writer meant, such as "false".
type Wary interface {
	// CheckTruth is called before `not`, `and` or `if` acts on the truth of text.
	CheckTruth(text string) error
}

// decide is truth, for a value on which the evaluation branches.
func (r *run) decide(v any) bool {
	if text, isText := v.(string); isText {
		if wary, ok := r.context.(Wary); ok {
			check(wary.CheckTruth(text))
		}
	}
	return truth(v)
}
