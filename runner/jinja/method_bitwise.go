package jinja

import (
	"math/big"

	"nozzle/runner/value"
)

// bitwiseMethods are the methods of int that stand in for the operators that Jinja lacks.
var bitwiseMethods = map[string]func(result, left, right *big.Int) *big.Int{
	"__and__": (*big.Int).And, "__or__": (*big.Int).Or, "__xor__": (*big.Int).Xor,
	"__lshift__": func(result, left, right *big.Int) *big.Int { return result.Lsh(left, getShiftCount(right)) },
	"__rshift__": func(result, left, right *big.Int) *big.Int { return result.Rsh(left, getShiftCount(right)) },
}

func applyBitwiseMethod(c *Call) any {
	argument := defined(oneArgument(c))
	left, _ := asBig(c.Input)
	right, isInteger := asBig(argument)
	if !isInteger {
		failf("%s() argument must be an integer, not %s", c.Name, value.TypeName(argument))
	}
	result := bitwiseMethods[c.Name](new(big.Int), left, right)
	checkBits(result.BitLen())
	return value.Integer(result)
}

func getShiftCount(count *big.Int) uint {
	if !count.IsUint64() || count.Uint64() > MaxIntBits {
		failf("the shift count must be between 0 and %d", MaxIntBits)
	}
	return uint(count.Uint64())
}
