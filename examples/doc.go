// Package examples checks the parallel examples against serial programs. It has only tests.
package examples
