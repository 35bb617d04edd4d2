package compat

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"regexp"
	"strings"

	"golang.org/x/exp/apidiff"
)

// embeddedUnderOurName matches the loss of a field that exists only in what GoAPI writes: an
// embedded type, under its name there. The real field is declared beside it.
var embeddedUnderOurName = regexp.MustCompile(`^\w+\.[A-Z][a-z0-9]*_\w+_[A-Z]\w*: removed$`)

// BreakingChanges gives apidiff's incompatible changes between two results of GoAPI.
// Their imports are looked up from the module in dir.
func BreakingChanges(dir, release, current string) ([]string, error) {
	before, err := typeCheck(dir, release)
	if err != nil {
		return nil, fmt.Errorf("the release's API: %w", err)
	}
	after, err := typeCheck(dir, current)
	if err != nil {
		return nil, fmt.Errorf("this build's API: %w", err)
	}

	var breaking []string
	for _, change := range apidiff.Changes(before, after).Changes {
		if !change.Compatible && !embeddedUnderOurName.MatchString(change.Message) {
			breaking = append(breaking, change.Message)
		}
	}
	return breaking, nil
}

func typeCheck(dir, source string) (*types.Package, error) {
	positions := token.NewFileSet()
	file, err := parser.ParseFile(positions, "api.go", source, 0)
	if err != nil {
		return nil, err
	}

	var paths []string
	for _, spec := range file.Imports {
		paths = append(paths, strings.Trim(spec.Path.Value, `"`))
	}
	loaded, err := loadTypes(dir, paths)
	if err != nil {
		return nil, err
	}

	imported := importer{}
	for _, pkg := range loaded {
		imported[pkg.PkgPath] = pkg.Types
	}
	checker := types.Config{Importer: imported, IgnoreFuncBodies: true}
	return checker.Check("api", positions, []*ast.File{file}, nil)
}

// importer holds packages by their paths.
type importer map[string]*types.Package

func (i importer) Import(path string) (*types.Package, error) {
	if i[path] == nil {
		return nil, fmt.Errorf("package %s was not loaded", path)
	}
	return i[path], nil
}
