AllCops:
  TargetRubyVersion: 3.1
  NewCops: enable
  SuggestExtensions: false

Metrics:
  Exclude: ['tests/**/*']

Metrics/AbcSize:
  Max: 30
  Exclude: ['tests/**/*']

Metrics/CyclomaticComplexity:
  Max: 10
  Exclude: ['tests/**/*']

Metrics/PerceivedComplexity:
  Max: 10
  Exclude: ['tests/**/*']

Style/Documentation:
  Exclude: ['tests/**/*']

# Kernel#warn is silent under -W0, and a profiler that isn't profiling must say so.
Style/StderrPuts:
  Enabled: false
