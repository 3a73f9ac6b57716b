package engine

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"nozzle/runner/action"
	"nozzle/runner/event"
	"nozzle/runner/playbook"
	"nozzle/runner/value"
	"nozzle/runner/vars"
)

// prompt asks for the play's vars_prompt, except those that -e gives.
func (p *playRun) prompt(ctx context.Context) error {
	for _, prompt := range p.Prompts {
		if p.Store.Extra.Has(prompt.Name) {
			continue
		}
		answer, err := p.askVariable(ctx, prompt)
		if err == nil && prompt.Encrypt != "" {
			answer, err = p.scope().Push(vars.Layer{Evaluated: true, Vars: value.DictOf(
				"secret", value.Str(answer), "scheme", prompt.Encrypt, "salt", prompt.Salt, "size", prompt.SaltSize,
			)}).Expression("secret | password_hash(scheme, salt or none, size or none)")
		}
		if err != nil {
			return fmt.Errorf("vars_prompt %s: %w", prompt.Name, err)
		}
		if text, ok := answer.(string); ok && !prompt.Unsafe && !prompt.Private {
			answer = value.Trust(text, p.Written.PositionOf("vars_prompt"))
		}
		p.prompted = p.Store.Combine(p.prompted, value.DictOf(prompt.Name, answer))
	}
	return nil
}

func (p *playRun) askVariable(ctx context.Context, prompt playbook.Prompt) (any, error) {
	question := cmp.Or(prompt.Prompt, prompt.Name)
	if prompt.Default != nil {
		question += " [" + value.Str(prompt.Default) + "]"
	}
	for {
		answer, err := p.Ask(ctx, question+": ", !prompt.Private)
		if errors.Is(err, action.ErrNoTerminal) {
			p.warn("vars_prompt does not ask, as there is no terminal")
			return prompt.Default, nil
		}
		again := answer
		if err == nil && prompt.Confirm {
			again, err = p.Ask(ctx, "confirm "+question+": ", !prompt.Private)
		}
		switch {
		case err != nil:
			return nil, err
		case again != answer:
			p.Events.Emit(event.Message{Text: "***** VALUES ENTERED DO NOT MATCH ****"})
		case answer == "" && prompt.Default != nil:
			return prompt.Default, nil
		default:
			return answer, nil
		}
	}
}

// stepInto asks, under --step, whether to run a task.
func (b *batch) stepInto(ctx context.Context, title string) bool {
	b.stepping.Lock()
	defer b.stepping.Unlock()
	if !b.Step {
		return true
	}
	answer, err := b.Ask(ctx, "Perform task: TASK: "+title+" (N)o/(y)es/(c)ontinue: ", true)
	if err != nil {
		b.stop(fmt.Errorf("--step: %w", err))
	}
	b.Step = answer != "c" && answer != "continue"
	yes, _ := value.ParseBool(answer)
	return yes || !b.Step
}
