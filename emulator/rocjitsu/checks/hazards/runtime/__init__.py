"""`--check hazards`: holds each wave to the rules along the path that it really takes.

The rules are Python, so their result for each block and state is memoised as a transition, which native code
looks up. Only loads to the LDS need addresses: each tags the dwords that it fills, and reads check the tags.
"""
