# frozen_string_literal: true

# Has Meson build the collector, the exporter and this Ruby's extension, all into the gem.
# Arguments go to `meson setup`: gem install ringprof.gem -- -Dlibunwind=disabled
require 'fileutils'
require 'rbconfig'
require 'shellwords'

root = File.expand_path('../../..', __dir__)
build = File.join(root, 'build-gem')
packages = File.read(File.join(root, 'tools/packages.txt'))[/^\[build\]\n(.*?)^\[/m, 1].scan(/^[^#\s]+$/)
advice = "On Debian and Ubuntu, this installs all that is needed:\n  apt-get --no-remove install #{packages.join(' ')}"

abort 'ringprof runs on Linux only.' unless RUBY_PLATFORM.include?('linux')
missing = %w[meson ninja].reject { |program| system(program, '--version', out: File::NULL) }
abort "ringprof can't be built without #{missing.join(' and ')}. #{advice}" unless missing.empty?

FileUtils.rm_rf(build)
options = ['--prefix=/ringprof', '--libdir=lib', '-Dtests=disabled', '-Dpythons=',
           "-Drubies=#{[RbConfig.ruby].inspect}", *ARGV.grep(/\A-D/)]
log = IO.popen(['meson', 'setup', *options, build, root], err: %i[child out], &:read)
abort "ringprof can't be built: #{log[/ERROR: (.*)/, 1] || log}\n#{advice}" unless Process.last_status.success?
warn log.lines.grep(/WARNING: /)

# RubyGems says where to install by setting sitearchdir, in RbConfig or on make's command line.
quoted_build = build.shellescape.gsub('$', '$$')
File.write('Makefile', <<~MAKEFILE)
  sitearchdir = #{RbConfig::CONFIG['sitearchdir']}

  all:
  \tninja -C #{quoted_build}
  install:
  \tmkdir -p "$(sitearchdir)"
  \tmeson install -C #{quoted_build} --quiet --destdir "$$(cd "$(sitearchdir)" && pwd)"
  \trm -rf #{quoted_build}
  clean:
MAKEFILE
