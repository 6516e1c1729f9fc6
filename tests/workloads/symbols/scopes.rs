// `add` runs once inlined, and once through a pointer.
extern "C" {
    fn mark(label: *const u8);
    static mut progress: i32;
}

mod shop {
    pub struct Cart;

    impl Cart {
        #[inline(always)]
        pub fn add() {
            unsafe {
                crate::mark(b"method\0".as_ptr());
                std::ptr::write_volatile(std::ptr::addr_of_mut!(crate::progress), 1);
            }
        }
    }

    #[inline(never)]
    pub fn checkout() {
        Cart::add();
        let pointer: fn() = Cart::add;
        unsafe { std::ptr::read_volatile(&pointer)() };
    }
}

fn main() {
    shop::checkout();
}
