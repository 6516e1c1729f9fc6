# frozen_string_literal: true

module Ringprof
  # The gem's executables, which make way for the programs that its installation has compiled.
  module Command
    def self.become(name)
      program = $LOAD_PATH.map { |folder| File.join(folder, 'ringprof/bin', name) }.find { |path| File.file?(path) }
      abort "ringprof: this gem has no #{name}; `gem pristine ringprof` compiles it again" unless program

      # The pair keeps Ruby from handing a path with a blank to the shell.
      exec([program, program], *ARGV)
    rescue SystemCallError => e
      abort "ringprof: can't run #{program}: #{e.message}"
    end
  end
end
