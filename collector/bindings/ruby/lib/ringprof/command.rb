# frozen_string_literal: true

module Ringprof
  # The gem's executables. Each one execs a program that was compiled when the gem was installed.
  module Command
    PRCTL = { 'x86_64' => 157, 'aarch64' => 167 }[RUBY_PLATFORM[/\w+/]]
    PR_SET_THP_DISABLE = 41
    private_constant :PRCTL, :PR_SET_THP_DISABLE

    def self.become(name)
      program = $LOAD_PATH.map { |folder| File.join(folder, 'ringprof/bin', name) }.find { |path| File.file?(path) }
      abort "ringprof: this gem has no #{name}; `gem pristine ringprof` compiles it again" unless program

      restore_huge_pages
      # The pair keeps Ruby from handing a path with a blank to the shell.
      exec([program, program], *ARGV)
    rescue SystemCallError => e
      abort "ringprof: can't run #{program}: #{e.message}"
    end

    # Ruby turns transparent huge pages off as it starts, and the profiled program would inherit that.
    # Kernel#syscall is the only way to prctl that every Ruby has; under -w it calls itself deprecated.
    def self.restore_huge_pages
      $VERBOSE = nil
      syscall(PRCTL, PR_SET_THP_DISABLE, 0, 0, 0, 0) if PRCTL && !parent_refuses_huge_pages?
    rescue SystemCallError, NotImplementedError
      nil
    end

    def self.parent_refuses_huge_pages?
      File.binread("/proc/#{Process.ppid}/status").match?(/^THP_enabled:\s*0/)
    rescue SystemCallError
      false
    end
    private_class_method :restore_huge_pages, :parent_refuses_huge_pages?
  end
end
