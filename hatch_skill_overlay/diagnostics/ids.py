"""What the `ignore` setting may name. tests/test_docs.py holds this list to the code."""

_LISTED = """
advice.compatibility advice.conflict-in-code advice.cut-description advice.file-name advice.long
  advice.misspelt-key advice.name-mismatch advice.unrendered
catalog.cycle catalog.invalid catalog.missing catalog.no-base catalog.no-file catalog.not-found
  catalog.outside catalog.unknown-key
description.invalid description.missing description.too-long
edit.adopted edit.ambiguous edit.bypassed edit.conflict edit.empty edit.file edit.hidden
  edit.in-overlay edit.large edit.left-behind edit.no-base edit.no-place edit.not-found
  edit.set-aside edit.stale edit.unknown
file.changed file.encoding file.inaccessible file.left-out file.too-large file.unloadable
format.newer
frontmatter.duplicate-key frontmatter.invalid frontmatter.missing frontmatter.not-first
  frontmatter.split-value frontmatter.unclosed
git.failed git.left-out git.login git.missing git.network git.ref git.timeout
graph.no-scopes graph.raw-skill graph.unknown-runner
hatch.editable-exact hatch.foreign-zip hatch.hook-missing hatch.source-outside
host.excluded host.in-place host.keys host.policy host.shared host.unknown
init.by-hand init.changed init.hook-idle init.hook-new init.ignored init.kept init.unreadable
install.damaged install.dropped install.edited install.link install.other-source install.outdated
  install.scope install.source install.taken install.too-large install.unsafe
installed.checkout installed.checkout-written installed.conflict installed.edited installed.hidden
  installed.merged installed.missing installed.not-loaded installed.reload installed.renamed
  installed.set-back installed.stale installed.twice installed.unsettled installed.unverified
layout.raised
link.broken
lock.digest lock.invalid lock.left-out lock.missing lock.outside lock.unknown
match.bad-line match.empty-note match.unknown-skill match.words-only
move.elsewhere move.refused move.unbounded
name.duplicate name.invalid name.missing
note.anonymised note.description note.link note.no-target note.scope note.secret note.set-aside
  note.undecided
output.edited output.folder output.link output.missing output.orphaned output.stale output.tracked
overlay.anchor-ambiguous overlay.anchor-followed overlay.anchor-missing overlay.anchor-unsure
  overlay.argument overlay.at-risk overlay.displaced overlay.frontmatter overlay.git-ignored
  overlay.outdated overlay.outside overlay.own-comment overlay.placeholder
  overlay.directive overlay.file-clash overlay.key overlay.overridden overlay.section-changed
  overlay.anchor-vague overlay.undelivered overlay.widens overlay.widens-grant
  overlay.orphan overlay.pointer-only overlay.unclosed overlay.untrusted overlay.unused
placeholder.duplicate placeholder.frontmatter placeholder.leftover
preview.collision preview.extra preview.port
publish.left-out publish.needed publish.personal
runx.overlay.digest.stale runx.overlay.scope.empty runx.overlay.skill.missing
  runx.overlay.tools.unbounded
secret.found
settings.invalid settings.unknown-key
package.missing
update.held update.no-previous update.pinned update.widens
skill.ambiguous skill.conflict skill.exists skill.unknown
source.empty source.excludable source.left-out source.link source.nested source.unreadable
store.damaged store.gap store.link
suggest.inherit suggest.other-host suggest.partial suggest.unreadable
template.failed template.foreign template.include template.limit template.object template.syntax
  template.undefined
text.command text.invisible text.missing-file text.past-cut
upload.rejected
wrap.input wrap.installed wrap.intent wrap.lapsed wrap.limits-dropped wrap.narrowed wrap.outdated
  wrap.unbounded wrap.ungranted wrap.unpinned wrap.unverified wrap.widened
workspace.trusted
yaml.invalid yaml.too-large
"""

DIAGNOSTIC_IDS = frozenset(_LISTED.split())
