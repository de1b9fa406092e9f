// SPDX-License-Identifier: GPL-2.0-or-later OR GPL-3.0-or-later
/*
 * Holds a CPU up in the ways that only kernel code can. It drives QEMU's "edu" device, so it is for lab machines alone.
 * Each word that is written to /sys/module/lab_fault/parameters/fire causes one delay.
 */
#include <linux/interrupt.h>
#include <linux/module.h>
#include <linux/pci.h>

#define EDU_RAISE 0x60
#define EDU_ACKNOWLEDGE 0x64

static char *name = "lab_fault";
static unsigned int cpu, us;
module_param(name, charp, 0444);
module_param(cpu, uint, 0444);
module_param(us, uint, 0444);

static void __iomem *registers;
static bool deferred;
static DEFINE_RAW_SPINLOCK(lock);

static __always_inline void spin(void)
{
	u64 end = ktime_get_mono_fast_ns() + us * 1000ULL;

	while (ktime_get_mono_fast_ns() < end)
		barrier();
}

static void slow_call(void *unused)
{
	spin();
}

static void slow_tasklet(struct tasklet_struct *unused)
{
	spin();
}
static DECLARE_TASKLET(tasklet, slow_tasklet);

static irqreturn_t slow_handler(int irq, void *unused)
{
	writel(1, registers + EDU_ACKNOWLEDGE);
	if (deferred)
		tasklet_schedule(&tasklet);
	else
		spin();
	return IRQ_HANDLED;
}

static noinline void slow_section(void)
{
	unsigned long flags;

	raw_spin_lock_irqsave(&lock, flags);
	spin();
	raw_spin_unlock_irqrestore(&lock, flags);
}

static noinline void slow_unpreemptible(void)
{
	preempt_disable();
	spin();
	preempt_enable();
}

static int fire(const char *word, const struct kernel_param *unused)
{
	deferred = sysfs_streq(word, "softirq");
	if (registers && (deferred || sysfs_streq(word, "irq")))
		writel(1, registers + EDU_RAISE);
	else if (sysfs_streq(word, "ipi"))
		return smp_call_function_single(cpu, slow_call, NULL, 0);
	else if (sysfs_streq(word, "irqs-off"))
		slow_section();
	else if (sysfs_streq(word, "preempt-off"))
		slow_unpreemptible();
	else
		return -EINVAL;
	return 0;
}
module_param_call(fire, fire, NULL, NULL, 0200);

static int probe(struct pci_dev *device, const struct pci_device_id *unused)
{
	int error = pcim_enable_device(device);

	if (error)
		return error;
	pci_set_master(device);
	error = pci_alloc_irq_vectors(device, 1, 1, PCI_IRQ_MSI);
	if (error < 0)
		return error;
	registers = pcim_iomap(device, 0, 0);
	if (!registers)
		return -ENOMEM;
	error = devm_request_irq(&device->dev, device->irq, slow_handler, IRQF_NO_THREAD, name, device);
	return error ?: irq_set_affinity(device->irq, cpumask_of(cpu));
}

static void remove(struct pci_dev *device)
{
	synchronize_irq(device->irq);
	tasklet_kill(&tasklet);
}

static const struct pci_device_id edu[] = { { PCI_DEVICE(0x1234, 0x11e8) }, {} };
static struct pci_driver lab_fault = { .name = "lab_fault", .id_table = edu, .probe = probe, .remove = remove };
module_pci_driver(lab_fault);
MODULE_DESCRIPTION("Delays of a chosen length");
MODULE_LICENSE("GPL");
