// Package manual holds README.md and the pages in docs to the program: their links lead somewhere, their make targets
// exist, and their commands run. Only the last needs the lab.
package manual
