# frozen_string_literal: true

require_relative 'ringprof/version'
# The gem holds a whole installation under ringprof/. Load its extension, unless `ringprof run` has
# already loaded its own.
unless defined?(Ringprof::Native)
  require "ringprof/lib/ringprof/ruby/ringprof_#{RUBY_VERSION.split('.').first(2).join('_')}"
end
require_relative 'ringprof/config'
require_relative 'ringprof/middleware'
require_relative 'ringprof/rails'
require_relative 'ringprof/span'
require_relative 'ringprof/subprocesses'

# A continuous profiler, with the interface of the `pyroscope` gem. No failure to profile raises: it
# is reported on standard error, and the call returns false.
module Ringprof
  # The rest of this class is in the extension.
  class Tags
    private

    def refused(reason)
      Ringprof.complain("a tag was left out: #{reason}", once: true)
    end
  end

  @complaints = {}

  class << self
    attr_reader :current_config

    # Starts profiling, or starts again if the configuration has changed.
    def configure
      config = Config.new
      yield config if block_given?
      @current_config = config
      Subprocesses.leave # or the variables that we set for subprocesses would be read as the user's
      start(config.to_settings, config.tag_texts).tap do |started|
        succeeded?(Subprocesses.follow(@settings)) if started && config.detect_subprocesses
        Rails.install if config.autoinstrument_rails
      end
    rescue Config::Invalid => e
      complain("not profiling: #{e.message}")
    end

    # Runs the block with these tags added to the current fiber's.
    def tag_wrapper(tags, &)
      Tags.allocate.apply(tags.to_h, &)
    end

    # The tags of the tag_wrapper calls around this one, to hand to a new thread or fiber.
    def current_tags
      Tags.current
    end

    # Ships what has been sampled so far.
    def flush
      Native.running? && succeeded?(Native.flush)
    end

    # Stops, and ships the last window. Without this call, it is shipped after the process has ended.
    def shutdown
      @settings = nil
      Subprocesses.leave
      Native.running? && succeeded?(Native.stop)
    end
    alias stop shutdown

    def initialize_rails_hooks
      Rails.install
    end

    # Adds tags to the whole thread, not to a fiber. They last until _remove_tags.
    def _add_tags(tags)
      tags.each { |key, value| succeeded?(Native.set_thread_tag(key.to_s, value.to_s)) }
    end

    def _remove_tags(tags)
      tags.each { |key, _| succeeded?(Native.set_thread_tag(key.to_s, nil)) }
    end

    def tag(*)
      complain('tag and remove_tags do nothing; use tag_wrapper', once: true)
      nil
    end
    alias remove_tags tag

    # For this gem's own use: shows the user a warning. Returns false.
    def complain(text, once: false)
      if Ractor.current == Ractor.main
        return false if @current_config&.silent? || (once && @complaints[text])

        @complaints[text] = true if once
      end
      Native.notice(text.b.delete("\0"))
      false
    end

    private

    # A forked worker that repeats its parent's configuration goes on with its parent's exporter.
    def start(settings, tags)
      return true if settings == @settings && Native.running?

      shutdown if @settings
      add_to_outer_profile(tags) if Native.running?
      unreadable = Native.attach # first, or threads that are blocked already would keep native stacks
      problem = Native.start(settings.map { |name, value| "#{name}=#{value}\0".b }.join)
      return complain("not profiling: #{problem}") if problem

      @settings = settings
      complain("Ruby #{RUBY_VERSION} shows native frames only: #{unreadable}") if unreadable && Native.running?
      true
    end

    # Under `ringprof run` a start changes nothing, so add the tags to the running profile. That
    # command's extension may be older than this gem, and lack the method.
    def add_to_outer_profile(tags)
      tags.each { |tag| succeeded?(Native.set_process_tag(*tag)) } if Native.respond_to?(:set_process_tag)
    end

    def succeeded?(problem)
      problem.nil? || complain(problem)
    end
  end
end

Pyroscope = Ringprof unless defined?(Pyroscope)
