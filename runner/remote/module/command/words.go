package command

// flagIf is the words if the condition holds, for building a command line with slices.Concat.
func flagIf(condition bool, words ...string) []string {
	if condition {
		return words
	}
	return nil
}

// option is --name=text, or nothing for empty text. In one word, the text cannot be taken for another option.
func option(name, text string) []string { return flagIf(text != "", "--"+name+"="+text) }
