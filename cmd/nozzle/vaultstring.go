package main

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
)

// namedText is a variable's value, and its name if one was given.
type namedText struct{ name, text string }

func encryptStrings(in *invocation) error {
	seal, err := in.newSealer()
	if err != nil {
		return err
	}
	texts, err := in.textsToEncrypt()
	if err != nil {
		return err
	}
	var yaml bytes.Buffer
	for _, each := range texts {
		if each.text == "" {
			return &exit{statusBadOptions, errors.New("the text to encrypt is empty, not encrypting")}
		}
		sealed, err := seal([]byte(each.text))
		if err != nil {
			return err
		}
		if each.name != "" {
			yaml.WriteString(each.name + ": ")
		}
		yaml.WriteString("!vault |\n")
		const indent = "          "
		yaml.Grow(len(sealed) + len(indent)*bytes.Count(sealed, []byte("\n")))
		for line := range bytes.Lines(sealed) {
			yaml.WriteString(indent)
			yaml.Write(line)
		}
	}
	if err := in.save(cmp.Or(in.flags.String("output"), standardStream), yaml.Bytes()); err != nil {
		return err
	}
	in.Aside("Encryption successful")
	return nil
}

func (in *invocation) textsToEncrypt() (texts []namedText, err error) {
	args, names := in.flags.Args().Slice(), in.flags.StringSlice("name")
	fromInput := slices.Contains(args, standardStream) || in.flags.IsSet("stdin-name") || len(args) == 0 && !in.flags.Bool("prompt")
	args = slices.DeleteFunc(args, func(arg string) bool { return arg == standardStream })
	first := namedText{name: in.flags.String("stdin-name")}
	if first.name == "" && len(args) == 0 && len(names) > 0 {
		first.name = names[0]
	}
	switch {
	case fromInput && in.flags.Bool("prompt"):
		return nil, &exit{statusBadOptions, errors.New("give the text either at the --prompt or on stdin")}
	case fromInput:
		in.Aside("Reading the text to encrypt from stdin. End it with Ctrl-D, pressed twice in the middle of a line.")
		data, err := readInput(standardStream)
		if err != nil {
			return nil, err
		}
		texts = append(texts, namedText{first.name, string(data)})
	case in.flags.Bool("prompt"):
		if first, err = in.askForText(first.name); err != nil {
			return nil, err
		}
		texts = append(texts, first)
	}
	for i, arg := range args {
		each := namedText{text: arg}
		if i < len(names) {
			each.name = names[i]
		}
		texts = append(texts, each)
	}
	return texts, nil
}

func (in *invocation) askForText(name string) (asked namedText, err error) {
	if asked.name = name; name == "" {
		if asked.name, err = in.terminal.Line(in.flags.Context, "Variable name (enter for no name): ", true); err != nil {
			return asked, err
		}
	}
	prompt, echo := "String to encrypt (hidden): ", in.flags.Bool("show-input")
	if echo {
		prompt = "String to encrypt: "
	}
	asked.text, err = in.terminal.Line(in.flags.Context, prompt, echo)
	return asked, err
}
