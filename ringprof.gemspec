# frozen_string_literal: true

require_relative 'collector/bindings/ruby/lib/ringprof/version'

Gem::Specification.new do |spec|
  spec.name = 'ringprof'
  spec.version = Ringprof::VERSION
  spec.summary = 'A continuous profiler for Grafana Pyroscope, with the interface of the pyroscope gem'
  spec.authors = ['The ringprof project']
  spec.required_ruby_version = '>= 3.1'
  spec.requirements = ['Linux', 'Meson, a C compiler and the libraries under [build] in tools/packages.txt']
  spec.metadata['rubygems_mfa_required'] = 'true'

  sources = Dir.glob(%w[meson.build meson_options.txt docs/ruby.md {shm,collector,proto,exporter,tools}/**/*],
                     base: __dir__)
  spec.files = sources.grep_v(%r{/(target|__pycache__)/}).select { |path| File.file?(File.join(__dir__, path)) }
  spec.require_paths = ['collector/bindings/ruby/lib']
  spec.bindir = 'collector/bindings/ruby/exe'
  spec.executables = %w[ringprof ringprof-exporter]
  spec.extensions = ['collector/bindings/ruby/extconf.rb']
end
