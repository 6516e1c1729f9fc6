# frozen_string_literal: true

# `ringprof run` makes every Ruby load this file. So it must parse in old versions, load no library,
# and never raise.
begin
  extension = File.join(File.dirname(__FILE__), "ringprof_#{RUBY_VERSION.split('.').first(2).join('_')}.so")
  problem = if RUBY_ENGINE == 'ruby' && File.exist?(extension)
              require extension unless defined?(Ringprof::Native)
              Ringprof::Native.attach if Ringprof::Native.running?
            else
              'ringprof was not built for this version. It reads CRuby 3.1 to 4.0: name this one in -Drubies'
            end
rescue ScriptError, StandardError => e
  problem = e.message
end

# Standard error belongs to the program, so leave the message for the exporter, as a symbolic link:
# see shm/session/notice_link.h.
folder = ENV['RINGPROF_SESSION'] || ENV.fetch('RINGPROF_SIDECAR', nil)
if problem && folder
  begin
    notice = "#{RUBY_ENGINE} #{RUBY_VERSION} shows native frames only: #{problem}"
    File.symlink(notice, File.join(folder, "notice-#{notice.sum}"))
  rescue SystemCallError, ArgumentError
    nil # another process has reported it, or the session is over
  end
end
